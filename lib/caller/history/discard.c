/* Drops pending changes: all of a folder that nobody uses at once, and otherwise as a step. */
#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/held.h"
#include "caller/changes/layer.h"
#include "caller/changes/writer.h"
#include "caller/history/catch_up.h"
#include "caller/history/history_bounds.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layers_access.h"
#include "caller/history/restore.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <sandbox/sandbox.h>

/* A touched file is a copy, and sources are small. */
#define TOUCHED_MAX (64 * MIB)

static int make_survey(struct layers *layers, const struct selection *selection,
                       struct survey *survey, sbx_error **err)
{
    struct survey_request request = {.changes = &layers->changes,
                                     .ledger = &layers->ledger,
                                     .start = &(struct run_start){.time = {0}},
                                     .selection = *selection};
    return survey_make(survey, &request, err);
}

/* Removes from the workspace what an `apply` that was cut short has staged there. */
static int remove_leftovers(struct layers *layers, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    if (!file_exists(layers->changes.lock, CHANGES_APPLYING))
        return 0;
    /* Discarding must work even when the workspace is gone, so the survey may fail. */
    if (make_survey(layers, &(struct selection){0}, &survey, NULL) < 0)
        return 0;
    return writer_sweep(&survey, err);
}

/* A removed folder comes back for the one path in it, and goes on hiding the others. */
static int want_way_to(struct layers *layers, const char *path, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct ledger *ledger = &layers->ledger;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *folder = arena_slice(&arena, path, (size_t)(slash - path));
        const struct ledger_node *node = ledger_find(ledger, folder);
        struct layer_entry entry = node_entry(node);
        struct stat host;
        if (S_ISDIR(entry.mode))
            continue;
        if (entry.mode && !entry_is_whiteout(&entry)) {
            errno = ENOTDIR;
            (void)layers_fail_on("discard only a part of", folder, err);
            return fail_advice(err, "a command has put a file there: give that path");
        }
        if (layer_look(layers->of[LAYER_WORKSPACE].lower, folder, &host) < 0)
            return layers_fail_on("look at", folder, err);
        struct layer_entry wanted = {.mode = host.st_mode};
        if (entry.mode)
            wanted.flags = ENTRY_OPAQUE;
        ledger_set(ledger, folder, wanted, fingerprint_of_status(&arena, &host));
    }
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static int want_hosts(struct layers *layers, const struct selection *selection, bool with_root,
                      sbx_error **err)
{
    struct ledger *ledger = &layers->ledger;
    if (!selection->is_partial)
        ledger_forget(ledger, layer_top(LAYER_WORKSPACE));
    if (with_root)
        ledger_forget(ledger, layer_top(LAYER_ROOT));
    each (path, selection->paths) {
        if (want_way_to(layers, *path, err) < 0)
            return -1;
        ledger_forget(ledger, *path);
        ledger_set(ledger, *path, (struct layer_entry){0}, NULL);
    }
    return 0;
}

/* When the newest pending file outside a repository was written, or 0. */
static int64_t newest_pending_second(const struct ledger *ledger)
{
    int64_t newest = 0;
    each_node (node, ledger->workspace) {
        struct layer_entry entry = node_entry(node);
        if (!S_ISREG(entry.mode) || !entry_is_pending(&entry) || git_folder_rest(node->path))
            continue;
        if (entry.modified_seconds > newest)
            newest = entry.modified_seconds;
    }
    return newest;
}

static int touch_one(struct layers *layers, const char *path, const struct stat *host,
                     sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    int lower = layers->of[LAYER_WORKSPACE].lower;
    const char *base = fingerprint_of_file(&arena, lower, path, host, true);
    if (arena.failed)
        return fail_memory(err);
    if (catch_up_begin_edits(layers, err) < 0)
        return -1;
    if (edit_touch(layers, path, host) < 0)
        return layers_fail_on("give a new time to the host's version of", path, err);
    ledger_set_base(&layers->ledger, path, base);
    former_keep_text(&layers->changes, lower, path, base);
    return 0;
}

/* What was built from a discarded file is still pending, and `make` must see that it is stale. */
static int touch_reverted(struct layers *layers, const struct survey *survey, sbx_error **err)
{
    int64_t newest = newest_pending_second(&layers->ledger);
    uint64_t room = TOUCHED_MAX;
    int result = 0;
    each (change, survey->changes) {
        struct stat host;
        if (result < 0 || !S_ISREG(change->after) || git_folder_rest(change->path))
            continue;
        if (layer_look(survey->lower, change->path, &host) < 0 || !S_ISREG(host.st_mode))
            continue;
        bool is_special = host.st_mode & (S_ISUID | S_ISGID);
        if (is_special || host.st_mtim.tv_sec > newest || (uint64_t)host.st_size > room)
            continue;
        room -= (uint64_t)host.st_size;
        result = touch_one(layers, change->path, &host, err);
    }
    return catch_up_end_edits(layers, GROUP_ADJUSTMENT, result, err);
}

static int discard_as_step(struct layers *layers, const struct selection *selection, bool with_root,
                           sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    const struct changes *changes = &layers->changes;
    if (selection->is_partial && changes_check_not_applying(changes, err) < 0)
        return -1;
    if (layers_update(layers, err) < 0)
        return -1;
    if (make_survey(layers, selection, &survey, err) < 0)
        return -1;
    if (survey_check_selection(&survey, selection, err) < 0)
        return -1;
    if (changes_empty(changes))
        return 0;
    if (want_hosts(layers, selection, with_root, err) < 0)
        return -1;
    if (restore_as_step(layers, "(discard)", survey.changes.count, err) < 0)
        return -1;
    if (remove_tree(changes->lock, CHANGES_APPLYING) < 0)
        return fail_errno(err, "cannot tidy %s", changes->name);
    if (catch_up(layers, NULL, NULL, err) < 0)
        return -1;
    if (selection->is_partial && touch_reverted(layers, &survey, err) < 0)
        return -1;
    history_trim(layers);
    return 0;
}

int sbx_changes_discard_paths(const char *folder, const char *const paths[], sbx_error **err)
{
    cleanup_layers struct layers layers = LAYERS_NONE;
    cleanup_held struct held held;
    struct selection selection;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (is_workspace && held_select(&held, paths, err) < 0)
        return -1;
    if (is_workspace)
        return held_discard(&held, err);
    if (changes_open(&layers.changes, folder, err) < 0)
        return -1;
    if (selection_parse(&held.arena, paths, layers.changes.workspace, &selection, err) < 0)
        return -1;
    if (layers_lock(&layers, err) < 0)
        return -1;
    if (!selection.is_partial && remove_leftovers(&layers, err) < 0)
        return -1;
    /* A path to the whole workspace selects everything, but is still a path. */
    bool has_paths = paths && *paths;
    if (has_paths || layers.is_mounted)
        return discard_as_step(&layers, &selection, !has_paths, err);
    return changes_clear(&layers.changes, err);
}

int sbx_changes_discard(const char *folder, sbx_error **err)
{
    return sbx_changes_discard_paths(folder, NULL, err);
}
