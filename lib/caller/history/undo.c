/* Works out what the layers held before a step, and has that restored as a step of its own. */
#include "caller/history/undo.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/history/catch_up.h"
#include "caller/history/history_bounds.h"
#include "caller/history/layers_access.h"
#include "caller/history/restore.h"
#include "caller/history/step_record.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>

struct undoing {
    struct ledger *ledger;
    struct arena arena;
    VEC(struct ledger_node *) nodes; /* Those that have changed since. */
    uint64_t change_count;
    size_t applied_count; /* Paths that the host has taken since. */
};

static const struct ledger_group *find_step(const struct layers *layers, unsigned number,
                                            sbx_error **err)
{
    const struct ledger *ledger = &layers->ledger;
    for (const struct ledger_group *group = ledger->newest; group; group = group->earlier) {
        if (!group_is_step(group))
            continue;
        if (number == 0 || group->step == number)
            return group;
        if (group->kind != GROUP_MERGED || number > group->step)
            continue;
        if (number == 1)
            return group;
        error_set(err, ENOENT,
                  "steps 1 to %u have been merged, to keep the history within its bounds (undo "
                  "step 1, which drops all that is pending, or one after them)",
                  group->step);
        return NULL;
    }
    if (!ledger->step_count)
        error_set(err, ENOENT,
                  "there is no step to undo: no command has changed anything in %s since it was "
                  "made, or last emptied by apply or discard",
                  layers->changes.name);
    else
        error_set(err, ENOENT, "there is no step %u (the last is %u; see sbx-ctl log)", number,
                  ledger_last_step(ledger));
    return NULL;
}

/* Leaves in each node's `chosen` its first record from the step on, or its last that was applied.
 */
static void choose_records(struct undoing *undoing, const struct ledger_group *step)
{
    for (const struct ledger_group *group = step; group; group = group->later) {
        for (const struct ledger_record *record = group->first; record; record = record->next) {
            struct ledger_node *node = record->node;
            if (!node->chosen)
                *vec_push(&undoing->arena, &undoing->nodes) = node;
            if (!node->chosen || group->kind == GROUP_APPLIED)
                node->chosen = record;
        }
    }
}

/* The path's record before the step, if commands wrote that too late for the `apply`; or NULL. */
static const struct ledger_record *find_unapplied(const struct ledger_record *applied,
                                                  const struct ledger_group *step)
{
    uint64_t last_taken = applied->group->step - applied->group->change_count;
    const struct ledger_record *former = applied;
    while (former && former->group->step >= step->step)
        former = former->replaced;
    for (const struct ledger_record *record = former; record && record->group->step > last_taken;
         record = record->replaced)
        if (group_is_step(record->group))
            return former;
    return NULL;
}

/*
 * An undo never changes the host, so what has been applied shows as the host has it. What commands
 * wrote while the `apply` waited is a change to that, and a removal now has something to hide.
 */
static struct ledger_record wanted_past_apply(const struct ledger_record *applied,
                                              const struct ledger_group *step)
{
    const struct ledger_record *unapplied = find_unapplied(applied, step);
    if (unapplied && unapplied->entry.mode)
        return (struct ledger_record){.entry = unapplied->entry, .base = applied->base};
    if (unapplied)
        return (struct ledger_record){.entry.mode = S_IFCHR, .base = applied->base};
    if (!applied->base || !S_ISDIR(fingerprint_type(applied->base)))
        return (struct ledger_record){0};
    /* The folder stays, for what is pending in it and for a process that stands in it. */
    struct ledger_record folder = {.base = applied->base};
    if (S_ISDIR(applied->entry.mode) && (applied->entry.flags & ENTRY_COPY))
        folder.entry = applied->entry;
    folder.entry.mode = fingerprint_mode(applied->base);
    return folder;
}

static struct ledger_record wanted_for(const struct ledger_record *chosen,
                                       const struct ledger_group *step)
{
    struct ledger_record wanted = {0};
    if (chosen->group->kind == GROUP_APPLIED)
        wanted = wanted_past_apply(chosen, step);
    else if (chosen->replaced)
        wanted = *chosen->replaced;
    /* A step can hold the lock of a git that has ended since. It would stop every later git. */
    if (S_ISREG(wanted.entry.mode) && git_folder_is_lock(chosen->node->path))
        return (struct ledger_record){0};
    return wanted;
}

static bool is_same_version(const struct layer_entry *a, const struct layer_entry *b)
{
    if (!entry_is_pending(a) && !entry_is_pending(b))
        return true;
    bool share_contents = (a->flags & b->flags & ENTRY_KEPT) && a->kept_at == b->kept_at;
    if (share_contents)
        return a->mode == b->mode && a->size == b->size;
    return entry_is_unchanged(a, b);
}

static bool is_removed_with_folder(const struct layer_entry *entry, const char *base)
{
    return !entry->mode && base;
}

/* A folder that is only there for what it holds is no change. */
static bool counts_as_change(const struct ledger_node *node, const struct ledger_record *wanted)
{
    struct layer_entry now = node_entry(node);
    if (is_same_version(&now, &wanted->entry))
        return is_removed_with_folder(&now, node_base(node)) !=
               is_removed_with_folder(&wanted->entry, wanted->base);
    bool comes_or_goes = !now.mode || !wanted->entry.mode;
    return !comes_or_goes || !S_ISDIR(now.mode | wanted->entry.mode) || !node->first_child;
}

/* A file that only got the host's edit merged in gets that again after the undo, so is no change.
 */
static bool is_changed_by_a_step(const struct ledger_node *node, const struct ledger_group *first)
{
    for (const struct ledger_record *record = node->now;
         record && record->group->step >= first->step; record = record->replaced)
        if (group_is_step(record->group))
            return true;
    return false;
}

/* The folders above a path may have been dropped when they were applied. */
static void want_folders_above(struct ledger *ledger, const struct ledger_node *node)
{
    for (node = node->parent; node->parent && !node_entry(node).mode; node = node->parent) {
        const struct ledger_record *last = node->now;
        while (last && !S_ISDIR(last->entry.mode))
            last = last->replaced;
        if (last)
            ledger_set(ledger, node->path, (struct layer_entry){.mode = last->entry.mode},
                       last->base);
    }
}

static void want_former_state(struct undoing *undoing, const struct ledger_group *step)
{
    choose_records(undoing, step);
    each (node, undoing->nodes) {
        const struct ledger_record *chosen = (*node)->chosen;
        struct ledger_record wanted = wanted_for(chosen, step);
        (*node)->chosen = NULL;
        if (chosen->group->kind == GROUP_APPLIED && !S_ISDIR(chosen->entry.mode))
            undoing->applied_count++;
        if (is_changed_by_a_step(*node, step) && counts_as_change(*node, &wanted))
            undoing->change_count++;
        ledger_set(undoing->ledger, (*node)->path, wanted.entry, wanted.base);
    }
    each (node, undoing->nodes)
        if (node_entry(*node).mode)
            want_folders_above(undoing->ledger, *node);
    if (undoing->arena.failed)
        undoing->ledger->arena.failed = true;
    arena_free(&undoing->arena);
}

static bool is_in_background(const struct ledger_group *step)
{
    return equal(step->label, STEP_IN_BACKGROUND);
}

/* A job that writes a log makes the last step, while the person means the command before it. */
static void name_last_command(struct buf *text, const struct ledger_group *step)
{
    cleanup_arena struct arena arena = {0};
    while (step && (!group_is_step(step) || is_in_background(step)))
        step = step->earlier;
    if (step && step->kind != GROUP_MERGED)
        buf_printf(text, "Step %u (%s) still stands. To take that back too, undo step %u.\n",
                   step->step, quote_line(&arena, step->label), step->step);
}

static char *describe_undo(const struct undoing *undoing, const struct ledger_group *step,
                           unsigned number)
{
    cleanup_arena struct arena arena = {0};
    struct buf text = {0};
    uint32_t own = ledger_last_step(undoing->ledger);
    buf_printf(&text, "Went back to before step %u", number);
    if (*step->label)
        buf_printf(&text, " (%s)", quote_line(&arena, step->label));
    buf_printf(&text, ": %llu change%s. This is step %u, which can be undone too.\n",
               (unsigned long long)undoing->change_count, plural(undoing->change_count), own);
    if (is_in_background(step))
        name_last_command(&text, step);
    if (undoing->applied_count)
        buf_puts(&text, "What has been applied since then stays, as the host has it. If a build's "
                        "output is among that, make may take it as up to date.\n");
    return buf_take(&text);
}

/* Whether, at some point from the step on, no repository had a pending change. */
static bool repositories_were_clean(const struct ledger_group *step)
{
    for (const struct ledger_group *group = step; group; group = group->later)
        if (group->totals.in_repositories == 0)
            return true;
    return false;
}

/* Changes to a repository that come back may be older than what the host has committed since. */
static int prepare_repositories(struct layers *layers, const struct ledger_group *step,
                                sbx_error **err)
{
    bool had_changes = step->earlier && step->earlier->totals.in_repositories > 0;
    if (!had_changes || !repositories_were_clean(step))
        return 0;
    if (former_expect_old_git_changes(&layers->changes) < 0)
        return fail_errno(err, "cannot write in %s", layers->changes.name);
    return 0;
}

char *undo_step(struct layers *layers, unsigned step, sbx_error **err)
{
    struct undoing undoing = {.ledger = &layers->ledger};
    char label[48];
    if (changes_check_not_applying(&layers->changes, err) < 0)
        return NULL;
    const struct ledger_group *group = find_step(layers, step, err);
    if (!group)
        return NULL;
    unsigned number = group->kind == GROUP_MERGED ? 1 : group->step;
    snprintf(label, sizeof label, "(undo of step %u)", number);
    if (prepare_repositories(layers, group, err) < 0)
        return NULL;
    want_former_state(&undoing, group);
    if (restore_as_step(layers, label, undoing.change_count, err) < 0)
        return NULL;
    cleanup_free char *text = describe_undo(&undoing, group, number);
    if (catch_up(layers, NULL, NULL, err) < 0)
        return NULL;
    history_trim(layers);
    if (!text)
        error_set(err, ENOMEM, "out of memory");
    char *taken = text;
    text = NULL;
    return taken;
}

char *sbx_changes_undo(const char *folder, unsigned step, sbx_error **err)
{
    cleanup_layers struct layers layers = LAYERS_NONE;
    if (layers_open(&layers, folder, "undo", err) < 0)
        return NULL;
    return undo_step(&layers, step, err);
}
