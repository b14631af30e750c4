/* Finds the workspace's names that processes hold, and renews those that the host has replaced. */
#include "caller/history/held_names.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_edit.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/proc.h"
#include "common/plan/plan.h"

#include <linux/magic.h>
#include <sys/statfs.h>

/* What follows `folder` in a link of /proc. gVisor's file server has a folder before it. */
static const char *find_within(const char *target, const char *folder)
{
    const char *found = strstr(target, folder);
    if (!found)
        return NULL;
    return path_within(found, folder);
}

static void add_held(struct arena *arena, const char *workspace, int folder, const char *name,
                     strings *held)
{
    char target[PATH_MAX];
    struct statfs system;
    ssize_t length = readlinkat(folder, name, target, sizeof target - 1);
    if (length < 0)
        return;
    target[length] = '\0';
    const char *path = find_within(target, workspace);
    if (!path)
        path = find_within(target, WORKSPACE_ALIAS);
    if (!path || strlen(path) < 2 || strlen(path) > LAYER_PATH_MAX)
        return;
    /* Renewing the name under a hidden file's mask would take the mask off. */
    cleanup_fd int file = openat(folder, name, O_PATH | O_CLOEXEC);
    if (file >= 0 && fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)
        strings_add(arena, held, path + 1);
}

/* A process that has just ended, or that may not be looked at, is passed over. */
static strings list_held(struct arena *arena, const char *workspace, pid_t keeper)
{
    strings held = {0};
    process_list processes = process_tree(arena, keeper, false);
    each (process, processes) {
        cleanup_fd int folder =
            open(arena_printf(arena, "/proc/%d", process->pid), O_PATH | O_CLOEXEC);
        if (process->pid == keeper || folder < 0)
            continue;
        add_held(arena, workspace, folder, "cwd", &held);
        add_held(arena, workspace, folder, "exe", &held);
        cleanup_dir DIR *descriptors = dir_open(folder, "fd");
        each_entry (entry, descriptors)
            add_held(arena, workspace, dirfd(descriptors), entry->d_name, &held);
    }
    strings_sort(&held);
    return held;
}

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

/* A process holds each folder above its file too. */
static int renew_if_stale(struct layers *layers, struct arena *arena, const char *held,
                          sbx_error **err)
{
    for (const char *end = strchrnul(held, '/');; end = strchrnul(end + 1, '/')) {
        const char *path = arena_slice(arena, held, (size_t)(end - held));
        if (arena->failed)
            return fail_memory(err);
        if (is_stale(layers, path) > 0) {
            look_beside(layer_of(layers, path), arena, path);
            if (is_stale(layers, path) > 0)
                return renew(layers, path, err);
        }
        if (!*end)
            return 0;
    }
}

int held_names_renew(struct layers *layers, pid_t keeper, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *previous = "";
    int result = 0;
    if (layers->of[LAYER_WORKSPACE].merged < 0)
        return 0;
    strings held = list_held(&arena, layers->changes.workspace, keeper);
    each (path, held) {
        if (result == 0 && strcmp(*path, previous) != 0)
            result = renew_if_stale(layers, &arena, *path, err);
        previous = *path;
    }
    return catch_up_end_edits(layers, GROUP_ADJUSTMENT, result, err);
}
