/* Finds what the host has changed under the layer, and lets it in. */
#include "caller/history/catch_up.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/text_merge.h"
#include "caller/history/hidden_commits.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "caller/history/live_mount.h"
#include "caller/history/open_file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

enum { CONTESTED_NAMED = 3 };

int catch_up_begin_edits(struct layers *layers, sbx_error **err)
{
    const struct ledger_group *newest = layers->ledger.newest;
    if (newest && newest->kind == GROUP_EDITING)
        return 0;
    if (layers_commit(layers, GROUP_EDITING, "", 0, err) < 0)
        return -1;
    return 0;
}

int catch_up_end_edits(struct layers *layers, enum group_kind kind, int result, sbx_error **err)
{
    struct ledger *ledger = &layers->ledger;
    uint64_t count = 0;
    if (kind == GROUP_APPLIED)
        count = ledger_last_step(ledger) - layers->step_to_apply;
    if (result < 0) {
        ledger->may_lag = true;
        (void)layers_commit(layers, kind, "", count, NULL);
        (void)layers_commit(layers, GROUP_EDITING, "", 0, NULL);
        return -1;
    }
    bool has_begun = ledger->newest && ledger->newest->kind == GROUP_EDITING;
    if ((has_begun || ledger->open) && layers_commit(layers, kind, "", count, err) < 0)
        return -1;
    return 0;
}

struct host_scan {
    struct layers *layers;
    struct arena *arena;
    int lower;
    strings changed;
};

static void add_changed(struct host_scan *scan, const char *path)
{
    strings_add(scan->arena, &scan->changed, path);
}

static void find_additions(struct host_scan *scan, const char *folder)
{
    strings names = {0};
    if (layer_list(scan->arena, scan->lower, folder, &names) < 0)
        add_changed(scan, folder);
    each (name, names) {
        const char *path = path_join(scan->arena, folder, *name);
        if (!node_base(ledger_find(&scan->layers->ledger, path)))
            add_changed(scan, path);
    }
}

/* Returns whether what lies below the node needs a look too. */
static bool compare_with_host(struct host_scan *scan, const struct ledger_node *node)
{
    struct layers *layers = scan->layers;
    struct layer_entry entry = node_entry(node);
    const char *base = node_base(node);
    struct stat host;
    /* What the host does to a path that a command has removed is a conflict, and stays hidden. */
    if (!entry.mode)
        return false;
    if (S_ISDIR(entry.mode))
        layer_watch_add(&layers->watch, ON_HOST, scan->lower, node->path);
    bool is_current = layer_look(scan->lower, node->path, &host) == 0 && base &&
                      fingerprint_is_current(base, &host);
    if (!is_current || (entry_is_whiteout(&entry) && !host.st_mode))
        add_changed(scan, node->path);
    if (!S_ISDIR(entry.mode) || !S_ISDIR(host.st_mode))
        return false;
    if (node_hides_host(node) || ledger_is_hidden(&layers->ledger, node->path))
        find_additions(scan, node->path);
    return true;
}

static void scan_tree(struct host_scan *scan, const struct ledger_node *top)
{
    const struct ledger_node *node = top;
    if (top && !top->parent)
        node = node_next(top, top);
    while (node) {
        if (compare_with_host(scan, node))
            node = node_next(node, top);
        else
            node = node_next_beside(node, top);
    }
}

static void scan_touched(struct host_scan *scan, const strings *paths)
{
    const struct ledger *ledger = &scan->layers->ledger;
    struct selection tops = selection_of(*paths);
    each (path, tops.paths) {
        const struct ledger_node *node = ledger_find(ledger, *path);
        if (node_entry(node).mode)
            scan_tree(scan, node);
        else if (!node_base(node) && ledger_is_hidden(ledger, *path))
            add_changed(scan, *path);
    }
}

static strings find_changed(struct layers *layers, struct arena *arena)
{
    cleanup_touched struct touched_paths touched = layer_watch_take(&layers->watch, ON_HOST);
    struct host_scan scan = {layers, arena, .lower = layers->of[LAYER_WORKSPACE].lower};
    if (touched.is_complete) {
        scan_touched(&scan, &touched.trees);
        scan_touched(&scan, &touched.entries);
    } else {
        layer_watch_add(&layers->watch, ON_HOST, scan.lower, "");
        scan_tree(&scan, layers->ledger.workspace);
    }
    return scan.changed;
}

static int take_folders_mode(struct layers *layers, const struct outdated *folder)
{
    cleanup_arena struct arena arena = {0};
    struct layer_entry wanted = node_entry(ledger_find(&layers->ledger, folder->path));
    /* A process has made it just now. */
    if (!S_ISDIR(wanted.mode))
        return 0;
    wanted.mode = folder->lower;
    if (edit_place_folder(layers, folder->path, &wanted) < 0)
        return -1;
    ledger_set_base(&layers->ledger, folder->path, fingerprint_of_folder(&arena, folder->lower));
    return 0;
}

static int let_in(struct layers *layers, const struct outdated *outdated)
{
    if (S_ISDIR(outdated->upper) && S_ISDIR(outdated->lower))
        return take_folders_mode(layers, outdated);
    return edit_follow_host(layers, outdated->path);
}

/*
 * Tries to give an open file the host's version in place, and returns whether it must stay as it
 * is. Replacing it would lose later writes, as when sqlite3 on the host removes a journal that is
 * in use.
 */
static bool is_kept_for_writer(const struct layers *layers, const char *path)
{
    if (layers->has_guest || !open_file_is_at(layers, path))
        return false;
    return !open_file_follow_host(layers, path);
}

static const char *describe_kept(struct arena *arena, const char *path)
{
    return arena_printf(
        arena,
        "%s has changed on the host, but a process here has it open for writing, so "
        "commands still see their own (end that process)",
        quote_word(arena, path));
}

/*
 * Whether a process keeps a folder from following the host. That must not fail the command, or no
 * command could end that process. `last_kept` is the last file that was kept for its writer.
 */
static bool is_held_folder(const struct layers *layers, const struct outdated *outdated,
                           const char *last_kept)
{
    if (!S_ISDIR(outdated->upper))
        return false;
    if (last_kept && !S_ISDIR(outdated->lower) && path_within(last_kept, outdated->path))
        return true;
    return live_mount_is_stuck_at(layer_of(layers, outdated->path), outdated->path);
}

/* What the person and the commands are told. `lines` may be NULL. */
struct catch_up_notes {
    struct arena *arena;
    strings *lines;
    strings shared; /* The paths at which the host has made a command's change too. */
};

/* Files that both sides have added alike are left out: most are the output of the same build. */
static bool is_shared_change(const struct layers *layers, const char *path)
{
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    int upper = layer_of(layers, path)->upper;
    struct layer_entry entry = node_entry(node);
    struct stat commands;
    if (!entry_is_pending(&entry) || S_ISDIR(entry.mode) || git_folder_rest(path))
        return false;
    if (!node_base(node) || !fingerprint_type(node_base(node)))
        return false;
    return layer_look(upper, path, &commands) == 0 &&
           !fingerprint_matches(node_base(node), upper, path, &commands);
}

/* The host may have the change only for a while, as when the person looks at another branch. */
static void tell_shared(const struct catch_up_notes *notes)
{
    struct arena *arena = notes->arena;
    if (!notes->shared.count)
        return;
    const char *names = quote_word(arena, notes->shared.items[0]);
    if (notes->shared.count > 1)
        names = arena_printf(arena, "%s and %zu more", names, notes->shared.count - 1);
    strings_add(arena, notes->lines,
                arena_printf(arena,
                             "the host has made a change to %s that a command had made, so that "
                             "is no longer pending (if the host takes it back, make it again)",
                             names));
}

/* What stays is tried again before the next command. */
static int let_all_in(struct layers *layers, const struct survey *survey,
                      struct catch_up_notes *notes, sbx_error **err)
{
    const char *last_kept = NULL;
    each (outdated, survey->outdated) {
        const char *path = outdated->path;
        if (is_held_folder(layers, outdated, last_kept)) {
            layer_watch_suspect(&layers->watch, path);
            continue;
        }
        if (is_kept_for_writer(layers, path)) {
            last_kept = path;
            layer_watch_suspect(&layers->watch, path);
            if (notes->lines)
                strings_add(notes->arena, notes->lines, describe_kept(notes->arena, path));
            continue;
        }
        if (notes->lines && is_shared_change(layers, path))
            *vec_push(notes->arena, &notes->shared) = path;
        if (let_in(layers, outdated) == 0)
            continue;
        (void)layers_fail_on("show commands the host's new version of", path, err);
        return fail_advice(err, "mend that, or apply or discard the changes");
    }
    return 0;
}

/* The host's version is looked at first, so a save that comes meanwhile is merged next time. */
static bool merge_hosts_edit(struct layers *layers, struct libgit *git, const char *path,
                             struct catch_up_notes *notes)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf merged = {0};
    const struct layer *layer = layer_of(layers, path);
    const struct ledger_node *node = ledger_find(&layers->ledger, path);
    struct text_merge merge = {&layers->changes, git, layer->upper, layer->lower};
    mode_t mode = node_entry(node).mode;
    struct stat host;
    if (!node_base(node) || layer_look(layer->lower, path, &host) < 0)
        return false;
    const char *base = fingerprint_of_file(&arena, layer->lower, path, &host, true);
    if (!text_merge_file(&merge, path, node_base(node), &merged, &mode) || arena.failed)
        return false;
    if (catch_up_begin_edits(layers, NULL) < 0)
        return false;
    if (edit_place_text(layers, path, &merged, mode) < 0)
        return false;
    ledger_set_base(&layers->ledger, path, base);
    former_keep_text(&layers->changes, layer->lower, path, base);
    if (notes->lines && merge.shares_edits)
        *vec_push(notes->arena, &notes->shared) = path;
    return true;
}

static void merge_or_tell(struct layers *layers, const struct survey *survey,
                          struct catch_up_notes *notes)
{
    struct arena *arena = notes->arena;
    struct libgit git = {0};
    size_t count = 0;
    each (path, survey->contested) {
        if (git_folder_rest(*path) || merge_hosts_edit(layers, &git, *path, notes))
            continue;
        count++;
        if (notes->lines && count <= CONTESTED_NAMED)
            strings_add(arena, notes->lines,
                        arena_printf(arena,
                                     "%s has changed on the host too, and the two do not merge, so "
                                     "commands still see their own (sbx-ctl discard %s %s takes "
                                     "the host's)",
                                     quote_word(arena, *path), layers->changes.name,
                                     quote_word(arena, *path)));
    }
    if (notes->lines && count > CONTESTED_NAMED)
        strings_add(arena, notes->lines,
                    arena_printf(arena, "so have %zu more (see sbx-ctl diff --summary)",
                                 count - CONTESTED_NAMED));
    libgit_close(&git);
}

static int follow_host(struct layers *layers, struct arena *arena, strings *notes, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    cleanup_arena struct arena scratch = {0};
    struct run_start start;
    if (layers->of[LAYER_WORKSPACE].upper < 0)
        return 0;
    strings changed = find_changed(layers, &scratch);
    if (scratch.failed)
        return fail_memory(err);
    if (!changed.count)
        return 0;
    if (run_start_load(&scratch, &layers->changes, &start) < 0)
        return fail_errno(err, "cannot read the records in %s", layers->changes.name);
    struct survey_request request = {.purpose = SURVEY_BEFORE_COMMAND,
                                     .changes = &layers->changes,
                                     .ledger = &layers->ledger,
                                     .start = &start,
                                     .selection = selection_of(changed)};
    if (survey_make(&survey, &request, err) < 0)
        return -1;
    if (survey.outdated.count && catch_up_begin_edits(layers, err) < 0)
        return -1;
    struct catch_up_notes told = {.arena = arena, .lines = notes};
    if (let_all_in(layers, &survey, &told, err) < 0)
        return -1;
    merge_or_tell(layers, &survey, &told);
    tell_shared(&told);
    if (notes)
        hidden_commits_tell(layers, &survey.contested, arena, notes);
    return 0;
}

/* Splitting a folder marks those in it, which come later in the same walk. */
static int drop_copies(struct layers *layers, enum layer_kind kind, sbx_error **err)
{
    struct ledger_node *top = ledger_find(&layers->ledger, layer_top(kind));
    if (!layers->ledger.totals.copies || layers->of[kind].merged >= 0)
        return 0;
    each_node (node, top) {
        struct layer_entry entry = node_entry(node);
        if (!(entry.flags & ENTRY_COPY))
            continue;
        if (catch_up_begin_edits(layers, err) < 0)
            return -1;
        int result = 0;
        if (!S_ISDIR(entry.mode))
            result = edit_drop(layers, node->path);
        else if (kind == LAYER_WORKSPACE && !ledger_is_hidden(&layers->ledger, node->path))
            result = edit_split_opaque(layers, node->path);
        if (result < 0)
            return layers_fail_on("drop the copy of", node->path, err);
    }
    return 0;
}

int catch_up(struct layers *layers, struct arena *arena, strings *notes, sbx_error **err)
{
    int result = follow_host(layers, arena, notes, err);
    each_layer (kind)
        if (result == 0)
            result = drop_copies(layers, kind, err);
    return catch_up_end_edits(layers, GROUP_ADJUSTMENT, result, err);
}
