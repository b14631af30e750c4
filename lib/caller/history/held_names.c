/* Renews the names that processes hold and the host has replaced, or says that it cannot. */
#include "caller/history/held_names.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/catch_up.h"
#include "caller/history/held_paths.h"
#include "caller/history/layer_edit.h"
#include "caller/history/live_mount.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* Overlayfs gives a file the low bits of its own inode number, but a folder not always. */
static bool is_same_version(const struct stat *seen, const struct stat *host, bool has_inode)
{
    if (seen->st_mode != host->st_mode || seen->st_size != host->st_size)
        return false;
    if (has_inode && (uint32_t)seen->st_ino != (uint32_t)host->st_ino)
        return false;
    return seen->st_ctim.tv_sec == host->st_ctim.tv_sec &&
           seen->st_ctim.tv_nsec == host->st_ctim.tv_nsec;
}

/* Returns 1 if the mount shows something of the host's at `path` which the host no longer has. */
static int is_stale(const struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    struct stat upper, before, seen, host;
    if (layer_look(layer->lower, path, &before) < 0 || layer_look(layer->merged, path, &seen) < 0)
        return -1;
    if (layer_look(layer->lower, path, &host) < 0 || layer_look(layer->upper, path, &upper) < 0)
        return -1;
    /* The host may be writing to the very file that is held. */
    if (upper.st_mode || !seen.st_mode || !is_same_version(&before, &host, true))
        return 0;
    if (fstat(layer->upper, &upper) < 0)
        return -1;
    bool is_on_one_disk = upper.st_dev == host.st_dev;
    return !is_same_version(&seen, &host, !S_ISDIR(seen.st_mode) || is_on_one_disk);
}

/* If the host has only renamed a folder, a look at its new name takes those who stand in it along.
 */
static void look_beside(const struct layer *layer, struct arena *arena, const char *path)
{
    const char *parent = path_parent(arena, path);
    strings names = {0};
    struct stat status;
    if (layer_look(layer->merged, path, &status) < 0 || !S_ISDIR(status.st_mode))
        return;
    (void)layer_list(arena, layer->lower, parent, &names);
    each (name, names)
        (void)layer_look(layer->merged, path_join(arena, parent, *name), &status);
}

/* For a moment the layer has a whiteout there. After a kill, that must not pass for a removal. */
static int renew(struct layers *layers, const char *path, sbx_error **err)
{
    if (catch_up_begin_edits(layers, err) < 0)
        return -1;
    ledger_set_base(&layers->ledger, path, FINGERPRINT_UNKNOWN);
    if (layers_commit(layers, GROUP_EDITING, "", 0, err) < 0)
        return -1;
    if (edit_renew_name(layers, path) < 0)
        return layers_fail_on("show commands the host's new version of", path, err);
    return 0;
}

/* Whether a folder in which commands have written is merged with one that the host has replaced. */
static bool is_merged_with_former(const struct layer *layer, const char *path)
{
    struct stat upper, seen, host;
    if (layer_look(layer->upper, path, &upper) < 0 || !S_ISDIR(upper.st_mode))
        return false;
    if (live_mount_is_stuck_at(layer, path))
        return true;
    if (layer_look(layer->merged, path, &seen) < 0 || layer_look(layer->lower, path, &host) < 0)
        return false;
    /* On one disk, a merged folder has the inode number of the host's, and another its own. */
    if (!S_ISDIR(seen.st_mode) || !S_ISDIR(host.st_mode) || upper.st_dev != host.st_dev)
        return false;
    return seen.st_ino != upper.st_ino && seen.st_ino != host.st_ino;
}

enum renewal { RENEWAL_FAILED = -1, NAME_IS_CURRENT, NAME_RENEWED, NAME_IS_STUCK };

static enum renewal renew_if_stale(struct layers *layers, struct arena *arena, const char *path,
                                   sbx_error **err)
{
    const struct layer *layer = layer_of(layers, path);
    if (is_merged_with_former(layer, path))
        return NAME_IS_STUCK;
    if (is_stale(layers, path) <= 0)
        return NAME_IS_CURRENT;
    look_beside(layer, arena, path);
    if (is_stale(layers, path) <= 0)
        return NAME_IS_CURRENT;
    if (live_mount_is_stuck_at(layer, path))
        return NAME_IS_STUCK;
    if (renew(layers, path, err) < 0)
        return RENEWAL_FAILED;
    return NAME_RENEWED;
}

struct renewing {
    struct layers *layers;
    struct arena arena;
    const char *previous;     /* The last held path. All the folders above it have been seen to. */
    const char *stuck_folder; /* The first, and who holds it. */
    pid_t stuck_holder;
};

/* A process holds each folder above its file too. */
static int renew_way_to(struct renewing *work, const struct held_path *held, sbx_error **err)
{
    for (const char *end = strchrnul(held->path, '/');; end = strchrnul(end + 1, '/')) {
        const char *path = arena_slice(&work->arena, held->path, (size_t)(end - held->path));
        enum renewal renewal = NAME_IS_CURRENT;
        if (work->arena.failed)
            return fail_memory(err);
        if (!path_within(work->previous, path))
            renewal = renew_if_stale(work->layers, &work->arena, path, err);
        if (renewal == RENEWAL_FAILED)
            return -1;
        if (renewal == NAME_IS_STUCK && !work->stuck_folder) {
            work->stuck_folder = path;
            work->stuck_holder = held->holder;
        }
        if (renewal != NAME_IS_CURRENT || !*end)
            return 0;
    }
}

static const char *describe_stuck(struct arena *arena, const char *folder, pid_t holder)
{
    const char *program = path_link(arena, AT_FDCWD, arena_printf(arena, "/proc/%d/exe", holder));
    return arena_printf(arena,
                        "the host has removed or replaced the folder %s while a process (%s) of an "
                        "earlier command uses it, so this command did not see what is there now "
                        "(end that process or its job, undo what this command did, and run it "
                        "again)",
                        quote_word(arena, folder),
                        quote_word(arena, path_name(text_or(program, "unknown"))));
}

int held_names_renew(struct layers *layers, pid_t keeper, struct arena *arena, const char **flaw,
                     sbx_error **err)
{
    struct renewing work = {.layers = layers, .previous = ""};
    int result = 0;
    if (layers->of[LAYER_WORKSPACE].merged < 0)
        return 0;
    held_path_list paths = held_paths_list(&work.arena, layers->changes.workspace, keeper);
    each (held, paths) {
        if (result == 0)
            result = renew_way_to(&work, held, err);
        work.previous = held->path;
    }
    if (work.stuck_folder)
        *flaw = describe_stuck(arena, work.stuck_folder, work.stuck_holder);
    arena_free(&work.arena);
    return catch_up_end_edits(layers, GROUP_ADJUSTMENT, result, err);
}
