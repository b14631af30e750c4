/* Carries out a stored step, path by path. Doing that twice gives the same, so a kill is harmless.
 */
#include "caller/history/restore.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/selection.h"
#include "caller/history/catch_up.h"
#include "caller/history/layer_edit.h"
#include "caller/history/layer_ops.h"
#include "common/base/quote.h"

/* Each folder comes before what it holds. */
typedef VEC(const struct ledger_record *) record_list;

/* A folder that is made anew loses all that it holds, so that is placed again too. */
static record_list list_wanted(struct arena *arena, const struct ledger *ledger)
{
    record_list wanted = {0};
    strings paths = {0};
    for (const struct ledger_record *record = ledger->newest->first; record; record = record->next)
        *vec_push(arena, &paths) = record->node->path;
    struct selection tops = selection_of(paths);
    each (path, tops.paths) {
        struct ledger_node *top = ledger_find(ledger, *path);
        each_node (node, top)
            if (node->now)
                *vec_push(arena, &wanted) = node->now;
    }
    return wanted;
}

/* Whether commands can see nothing at the path, because of a file or a whiteout above it. */
static bool is_out_of_sight(const struct ledger *ledger, const struct ledger_node *node)
{
    const struct ledger_node *above = node->parent;
    if (S_ISDIR(node_entry(above).mode))
        return false;
    return node_hides_host(above) || ledger_is_hidden(ledger, above->path);
}

static bool stands_for_hosts(const struct ledger *ledger, const struct ledger_record *wanted)
{
    if (wanted->entry.mode)
        return (wanted->entry.flags & ENTRY_COPY) && !S_ISDIR(wanted->entry.mode);
    if (!ledger_is_hidden(ledger, wanted->node->path))
        return true;
    /* A path with no base is one that the host has added since. A root has no bases at all. */
    return !wanted->base && layer_kind_of(wanted->node->path) == LAYER_WORKSPACE;
}

static int place_entry(struct layers *layers, const struct ledger_record *wanted)
{
    const struct layer_entry *entry = &wanted->entry;
    const char *path = wanted->node->path;
    if (is_out_of_sight(&layers->ledger, wanted->node)) {
        ledger_set_entry(&layers->ledger, path, (struct layer_entry){0});
        return 0;
    }
    if (!entry->mode || entry_is_whiteout(entry))
        return edit_hide(layers, path);
    if (S_ISDIR(entry->mode))
        return edit_place_folder(layers, path, entry);
    return edit_place_file(layers, path, entry);
}

static int place(struct layers *layers, const struct ledger_record *wanted)
{
    struct ledger *ledger = &layers->ledger;
    if (stands_for_hosts(ledger, wanted) && !is_out_of_sight(ledger, wanted->node))
        return edit_reveal(layers, wanted->node->path);
    if (place_entry(layers, wanted) < 0)
        return -1;
    ledger_set_base(ledger, wanted->node->path, wanted->base);
    return 0;
}

/* The version that stays keeps its base. If the step did not know of it, it is in conflict. */
static void keep_present(struct layers *layers, const struct ledger_record *wanted)
{
    const char *path = wanted->node->path;
    const struct ledger_record *before = wanted->replaced;
    struct layer_entry now = {0};
    (void)op_look(layer_of(layers, path)->upper, path, &now);
    if (before && entry_is_unchanged(&before->entry, &now))
        ledger_set(&layers->ledger, path, before->entry, before->base);
    else if (layer_kind_of(path) == LAYER_WORKSPACE)
        ledger_set(&layers->ledger, path, now, FINGERPRINT_UNKNOWN);
    else
        ledger_set(&layers->ledger, path, now, NULL);
}

static int fail_for_rest(const char *path, int code, size_t count, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const char *reason = strerror(code);
    if (code == ENODATA)
        reason = "there was no room to keep a copy of it";
    if (code == EBADF && layer_kind_of(path) == LAYER_ROOT)
        reason = "the image under it has been removed or replaced";
    return fail(err, code,
                "all but %zu path%s went back; %s stays as it was, because of this: %s (see "
                "sbx-ctl diff)",
                count, plural(count), quote_word(&arena, path), reason);
}

static int carry_out(struct layers *layers, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    record_list wanted = list_wanted(&arena, &layers->ledger);
    const char *first_failed = NULL;
    size_t failures = 0;
    int code = 0;
    if (arena.failed)
        return fail_memory(err);
    each (record, wanted) {
        layer_watch_suspect(&layers->watch, (*record)->node->path);
        if (place(layers, *record) == 0)
            continue;
        if (!first_failed) {
            first_failed = (*record)->node->path;
            code = errno;
        }
        failures++;
        keep_present(layers, *record);
    }
    if (failures)
        return catch_up_end_edits(layers, GROUP_ADJUSTMENT,
                                  fail_for_rest(first_failed, code, failures, err), err);
    if (layers_commit(layers, GROUP_ADJUSTMENT, "", 0, err) < 0)
        return -1;
    return 0;
}

int restore_as_step(struct layers *layers, const char *label, uint64_t change_count,
                    sbx_error **err)
{
    int unsaved = layers_commit(layers, GROUP_RESTORE, label, change_count, err);
    if (unsaved == 0)
        return carry_out(layers, err);
    /* The ledger says what has not happened, so it must be read again. */
    layers->ledger.arena.failed = true;
    if (unsaved < 0)
        return -1;
    return fail(err, ENOSPC,
                "the disk that holds %s has no room to note this, so nothing was done (remove a "
                "large file, or discard all the changes)",
                layers->changes.name);
}

int restore_if_cut_short(struct layers *layers, sbx_error **err)
{
    const struct ledger_group *newest = layers->ledger.newest;
    if (!newest || newest->kind != GROUP_RESTORE)
        return 0;
    layers->ledger.may_lag = true;
    if (carry_out(layers, err) < 0)
        return fail_context(err, "an undo or a discard was cut short");
    return 0;
}
