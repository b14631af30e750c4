/* Combines pending changes with the host's version and with a command's edits. */
#include "common/protect/pending.h"

#include "common/git/git_settings.h"

snapshot pending_over(struct arena *arena, const snapshot *host, const pending_list *changes)
{
    snapshot wanted = {0};
    each (change, *changes)
        *vec_push(arena, &wanted) = change->wanted;
    return snapshot_with(arena, host, &wanted);
}

static struct field text_of(const struct file_entry *entry)
{
    return (struct field){entry->data, entry->size};
}

static bool is_text_or_missing(const struct file_entry *entry)
{
    return !entry->mode || S_ISREG(entry->mode);
}

/* Repeats an edit of git's settings in `target`. Returns false if that cannot be done. */
static bool merge_settings(struct arena *arena, const struct edit *edit,
                           const struct file_entry *target, struct file_entry *merged)
{
    if (!is_text_or_missing(&edit->before) || !S_ISREG(edit->after.mode) || !S_ISREG(target->mode))
        return false;
    struct settings_merge merge = {text_of(&edit->before), text_of(&edit->after), text_of(target),
                                   NULL};
    const char *text = git_settings_merge(arena, &merge);
    if (!text)
        return false;
    *merged = edit->after;
    merged->data = text;
    merged->size = strlen(text);
    return true;
}

/* Git's files mean nothing without the repository, or the step of a rebase, that they were for. */
static bool has_lost_its_purpose(const struct pending_change *change, const struct file_entry *host)
{
    if (entries_equal(&change->wanted, host) || entries_equal(&change->wanted, &change->base))
        return true;
    if (change->kind == PROTECTED_TODO)
        return !entries_equal(&change->base, host);
    return change->kind == PROTECTED_CONFIG && change->base.mode && !host->mode;
}

pending_list pending_rebase(struct arena *arena, const pending_list *changes, const snapshot *host)
{
    pending_list kept = {0};
    each (old, *changes) {
        struct pending_change change = *old;
        struct file_entry now = snapshot_at(host, change.wanted.path);
        struct edit edit = {change.base, change.wanted};
        bool needs_merge = change.kind == PROTECTED_CONFIG && !entries_equal(&change.base, &now);
        if (needs_merge && merge_settings(arena, &edit, &now, &change.wanted))
            change.base = now;
        if (!has_lost_its_purpose(&change, &now))
            *vec_push(arena, &kept) = change;
    }
    return kept;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct pending_change *)a)->wanted.path,
                  ((const struct pending_change *)b)->wanted.path);
}

/* The command may not have seen what is pending, or the host's latest settings. */
static void take_edit(struct arena *arena, struct pending_change *change, struct edit edit)
{
    struct file_entry earlier = change->wanted;
    bool can_be_kept =
        S_ISREG(edit.after.mode) || S_ISLNK(edit.after.mode) || S_ISDIR(edit.after.mode);
    if (!can_be_kept)
        edit.after = entry_missing(edit.after.path);
    change->is_fresh = true;
    change->wanted = edit.after;
    if (change->kind == PROTECTED_CONFIG && !entries_equal(&earlier, &edit.before))
        (void)merge_settings(arena, &edit, &earlier, &change->wanted);
}

void pending_add_edits(struct arena *arena, pending_list *changes,
                       const struct protected_file *file, const edit_list *edits,
                       const snapshot *host)
{
    size_t sorted = changes->count;
    each (edit, *edits) {
        struct pending_change new = {.top = file->path, .kind = file->kind, .base = edit->before};
        if (host)
            new.base = snapshot_at(host, edit->after.path);
        new.wanted = new.base;
        struct pending_change *change = NULL;
        if (sorted)
            change = bsearch(&new, changes->items, sorted, sizeof new, compare_paths);
        if (!change) {
            change = vec_push(arena, changes);
            *change = new;
        }
        take_edit(arena, change, *edit);
    }
    if (changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, compare_paths);
}
