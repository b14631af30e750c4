/* Compares the live layer with the one that was applied, and takes out what the host now has. */
#include "caller/history/after_apply.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "caller/history/layers_access.h"
#include "caller/history/new_paths.h"
#include "common/base/path.h"

struct ending {
    struct layers *layers;
    const struct layer *layer;
    const struct survey *survey;
    struct arena arena;
    strings paths; /* The selected ones that the ledger has, each folder before what it holds. */
    strings unchanged; /* But not these files, which were as the host has them. */
    strings folders;   /* Those of `paths` that were applied as folders. */
};

static bool is_omitted(const struct survey *survey, const char *path)
{
    each (omission, survey->omissions)
        if (paths_overlap(path, omission->path))
            return true;
    return false;
}

/* Returns 1 if a whiteout, a file or an opaque folder above `path` hid it in the applied layer. */
static int was_hidden(struct ending *ending, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct layer_entry above;
        if (op_look(ending->survey->upper,
                    arena_slice(&ending->arena, path, (size_t)(slash - path)), &above) < 0)
            return -1;
        if (!above.mode)
            return 0;
        if (!S_ISDIR(above.mode) || (above.flags & ENTRY_OPAQUE))
            return 1;
    }
    return 0;
}

static bool is_same_in(int first, int second, const char *path, const struct stat *taken)
{
    struct stat other;
    if (layer_look(second, path, &other) < 0 || other.st_mode != taken->st_mode)
        return false;
    if (!S_ISREG(other.st_mode) && !S_ISLNK(other.st_mode))
        return true;
    return other.st_size == taken->st_size && layer_same(first, second, path, taken);
}

/* A repository is applied whole, so all its files count as taken. */
static bool was_unchanged(const struct ending *ending, const struct ledger_node *node)
{
    const char *path = node->path;
    int lower = ending->layer->lower;
    struct layer_entry entry = node_entry(node);
    struct stat host;
    if (!entry_has_contents(&entry) || !node_base(node) || git_folder_rest(path))
        return false;
    if (ledger_is_hidden(&ending->layers->ledger, path) || layer_look(lower, path, &host) < 0)
        return false;
    if (!host.st_mode || !fingerprint_matches(node_base(node), lower, path, &host))
        return false;
    return is_same_in(lower, ending->survey->upper, path, &host);
}

/*
 * The host does not get these, but a running process may need them. `git commit -a` has its new
 * index in the lock while a hook runs, and without it commits no file.
 */
static bool may_serve_a_process(const struct ending *ending, const struct ledger_node *node)
{
    mode_t mode = node_entry(node).mode;
    if (!ending->layers->is_mounted)
        return false;
    if (S_ISREG(mode))
        return git_folder_is_lock(node->path);
    return S_ISSOCK(mode) || S_ISFIFO(mode);
}

static void list_paths(struct ending *ending, const char *path)
{
    struct ledger_node *top = ledger_find(&ending->layers->ledger, path);
    each_node (node, top) {
        bool is_in_use = node_entry(node).mode || node_base(node);
        if (!is_in_use || is_omitted(ending->survey, node->path) ||
            may_serve_a_process(ending, node))
            continue;
        if (was_unchanged(ending, node))
            strings_add(&ending->arena, &ending->unchanged, node->path);
        else
            strings_add(&ending->arena, &ending->paths, node->path);
    }
}

/* The host has got a merge of what was taken, so that is what both sides now start from. */
static void rebase_if_merged(struct ending *ending, const char *path, const struct stat *taken)
{
    int frozen = ending->survey->upper;
    each (change, ending->survey->changes) {
        if (!change->is_merged || !equal(change->path, path))
            continue;
        const char *base = fingerprint_of_file(&ending->arena, frozen, path, taken, true);
        ledger_set_base(&ending->layers->ledger, path, base);
        former_keep_text(&ending->layers->changes, frozen, path, base);
    }
}

/* What a command has changed since stays pending, and is now a change to what was applied. */
static int rebase(struct ending *ending, const char *path, const struct stat *taken)
{
    struct layers *layers = ending->layers;
    int lower = ending->layer->lower;
    struct stat host;
    if (layer_look(lower, path, &host) < 0)
        return -1;
    bool was_removal = !taken->st_mode || S_ISCHR(taken->st_mode);
    bool host_has_it =
        was_removal ? !host.st_mode : is_same_in(ending->survey->upper, lower, path, taken);
    if (!host_has_it) {
        rebase_if_merged(ending, path, taken);
        return 0;
    }
    const char *base = fingerprint_of_status(&ending->arena, &host);
    ledger_set_base(&layers->ledger, path, base);
    former_keep_text(&layers->changes, lower, path, base);
    return 0;
}

/* The paths that went with a removed folder come first: a folder that is split looks at them. */
static int end_removal_within(struct ending *ending, const char *path)
{
    struct ledger *ledger = &ending->layers->ledger;
    struct stat taken;
    if (layer_look(ending->survey->upper, path, &taken) < 0)
        return -1;
    if (taken.st_mode)
        return 0;
    int hidden = was_hidden(ending, path);
    if (hidden <= 0)
        return hidden;
    if (node_entry(ledger_find(ledger, path)).mode)
        return rebase(ending, path, &taken);
    ledger_set_base(ledger, path, NULL);
    return 0;
}

static int end_folder(struct ending *ending, const char *path, const struct stat *taken)
{
    struct layers *layers = ending->layers;
    struct layer_entry entry = node_entry(ledger_find(&layers->ledger, path));
    struct stat host;
    if (layer_look(ending->layer->lower, path, &host) < 0)
        return -1;
    *vec_push(&ending->arena, &ending->folders) = path;
    if (!S_ISDIR(host.st_mode))
        return 0;
    if (entry.mode == taken->st_mode)
        entry.mode = host.st_mode;
    if (entry.flags & ENTRY_OPAQUE)
        entry.flags |= ENTRY_COPY;
    if (edit_place_folder(layers, path, &entry) < 0)
        return -1;
    ledger_set_base(&layers->ledger, path, fingerprint_of_status(&ending->arena, &host));
    if (ending->layer->merged >= 0 || ledger_is_hidden(&layers->ledger, path))
        return 0;
    return edit_split_opaque(layers, path);
}

/* If the host has the same, only the ledger changes: a command may be editing the file just now. */
static int end_file_in_use(struct ending *ending, const char *path, struct layer_entry live)
{
    int lower = ending->layer->lower;
    struct stat host;
    if (layer_look(lower, path, &host) < 0)
        return -1;
    if (!host.st_mode || !is_same_in(lower, ending->survey->upper, path, &host))
        return edit_follow_host(ending->layers, path);
    live.flags |= ENTRY_COPY;
    ledger_set(&ending->layers->ledger, path, live, fingerprint_of_status(&ending->arena, &host));
    return 0;
}

/* A copy that is up to date is left alone, since a command may be changing it just now. */
static int end_copy(struct ending *ending, const char *path)
{
    const char *base = node_base(ledger_find(&ending->layers->ledger, path));
    struct stat host;
    if (layer_look(ending->layer->lower, path, &host) < 0)
        return -1;
    if (ending->layer->merged >= 0 && base && fingerprint_is_current(base, &host))
        return 0;
    return edit_follow_host(ending->layers, path);
}

static int end_taken(struct ending *ending, const char *path, const struct stat *taken)
{
    struct layers *layers = ending->layers;
    const struct layer *layer = ending->layer;
    struct layer_entry entry = node_entry(ledger_find(&layers->ledger, path));
    struct layer_entry live;
    if (op_look(layer->upper, path, &live) < 0)
        return -1;
    if (layers->is_mounted && !entry_is_unchanged(&entry, &live))
        return rebase(ending, path, taken);
    if (S_ISDIR(taken->st_mode) && S_ISDIR(entry.mode))
        return end_folder(ending, path, taken);
    if (entry_has_contents(&entry) && !entry_is_pending(&entry))
        return end_copy(ending, path);
    bool is_the_same_file = taken->st_ino == live.inode;
    if (!is_the_same_file && !is_same_in(ending->survey->upper, layer->upper, path, taken))
        return rebase(ending, path, taken);
    if (layer->merged >= 0 && entry_has_contents(&entry))
        return end_file_in_use(ending, path, live);
    return edit_follow_host(layers, path);
}

static int end_entry(struct ending *ending, const char *path)
{
    const struct ledger_node *node = ledger_find(&ending->layers->ledger, path);
    struct stat taken;
    if (layer_look(ending->survey->upper, path, &taken) < 0)
        return -1;
    if (!taken.st_mode || (!node_entry(node).mode && !node_base(node)))
        return 0;
    if (end_taken(ending, path, &taken) == 0)
        return 0;
    if (!edit_lost_race(ending->layers))
        return -1;
    return rebase(ending, path, &taken);
}

/* An empty folder goes if the host lacks it, or if it is the host's and nothing is mounted. */
static int prune_folder(struct ending *ending, const char *path)
{
    struct layers *layers = ending->layers;
    const struct layer *layer = ending->layer;
    struct layer_entry entry = node_entry(ledger_find(&layers->ledger, path));
    strings names = {0};
    struct stat host;
    if (layer_list(&ending->arena, layer->upper, path, &names) < 0)
        return -1;
    if (layer_look(layer->lower, path, &host) < 0)
        return -1;
    if (names.count || !S_ISDIR(entry.mode))
        return 0;
    if (!S_ISDIR(host.st_mode))
        return edit_reveal(layers, path);
    if (layer->merged >= 0 || host.st_mode != entry.mode)
        return 0;
    return edit_drop(layers, path);
}

/* These were not applied, so an undo can still bring back what they held before. */
static int end_unchanged(struct ending *ending, sbx_error **err)
{
    int result = 0;
    if (!ending->unchanged.count)
        return 0;
    if (catch_up_begin_edits(ending->layers, err) < 0)
        return -1;
    each (path, ending->unchanged)
        if (result == 0 && end_entry(ending, *path) < 0)
            result = layers_fail_on("drop the copy of", *path, err);
    return catch_up_end_edits(ending->layers, GROUP_ADJUSTMENT, result, err);
}

static int end_applied(struct ending *ending, sbx_error **err)
{
    if (catch_up_begin_edits(ending->layers, err) < 0)
        return -1;
    if (new_paths_settle(ending->layers, ending->survey, err) < 0)
        return -1;
    each (path, ending->paths)
        if (end_removal_within(ending, *path) < 0)
            return layers_fail_on("end the change to", *path, err);
    each (path, ending->paths)
        if (end_entry(ending, *path) < 0)
            return layers_fail_on("end the change to", *path, err);
    for (size_t i = ending->folders.count; i-- > 0;)
        if (prune_folder(ending, ending->folders.items[i]) < 0)
            return layers_fail_on("end the change to", ending->folders.items[i], err);
    if (ending->arena.failed)
        return fail_memory(err);
    return 0;
}

int after_apply(struct layers *layers, const struct survey *survey,
                const struct selection *selection, sbx_error **err)
{
    struct ending ending = {
        .layers = layers, .layer = &layers->of[LAYER_WORKSPACE], .survey = survey};
    if (survey->upper < 0 || ending.layer->upper < 0)
        return 0;
    /* Commands have gone on while the host was written. What this misses, end_taken notices. */
    if (layers->is_mounted)
        (void)layers_update(layers, NULL);
    if (!selection->is_partial)
        list_paths(&ending, layer_top(LAYER_WORKSPACE));
    each (path, selection->paths)
        list_paths(&ending, *path);
    int result = end_unchanged(&ending, err);
    if (result == 0)
        result = end_applied(&ending, err);
    arena_free(&ending.arena);
    if (catch_up_end_edits(layers, GROUP_APPLIED, result, err) < 0)
        return -1;
    layers->watch.touched[ON_HOST].is_complete = false;
    return catch_up(layers, NULL, NULL, err);
}
