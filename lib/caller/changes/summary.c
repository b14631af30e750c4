/* Words the summary of pending changes, which has one line for each. */
#include "caller/changes/summary.h"

#include "common/base/quote.h"

#include <sandbox/sandbox.h>

enum { UNWRAPPED_NAME_MAX = 70 };

static void add_with_escaped_spaces(struct buf *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == ' ')
            buf_puts(out, "\\040");
        else
            buf_add(out, at, 1);
    }
}

void summary_add_name(struct buf *out, const char *path)
{
    cleanup_buf struct buf quoted = {0};
    quote_path(&quoted, "", path);
    bool needs_quotes = *buf_text(&quoted) != '"' && strpbrk(path, " (");
    if (needs_quotes)
        buf_puts(out, "\"");
    /* Where a terminal wraps a long name, spaces would let its rest pass for another line. */
    if (quoted.length > UNWRAPPED_NAME_MAX)
        add_with_escaped_spaces(out, buf_text(&quoted));
    else
        buf_puts(out, buf_text(&quoted));
    if (needs_quotes)
        buf_puts(out, "\"");
    if (quoted.failed)
        out->failed = true;
}

static const char *verb_of(const struct change *change)
{
    if (!change->before)
        return "added";
    if (!change->after)
        return "deleted";
    return "modified";
}

static unsigned usual_permissions(mode_t mode)
{
    return S_ISDIR(mode) ? 0755 : 0644;
}

static void add_mode(struct buf *out, const struct change *change)
{
    unsigned old = change->before & 07777;
    unsigned new = change->after & 07777;
    bool is_modified = change->before && change->after;
    if (S_ISLNK(change->before) || S_ISLNK(change->after))
        buf_puts(out, " (link)");
    else if (is_modified && old != new)
        buf_printf(out, " (mode %03o -> %03o)", old, new);
    else if (!change->before && new != usual_permissions(change->after))
        buf_printf(out, " (mode %03o)", new);
}

void summary_add_change(struct buf *out, const struct change *change)
{
    buf_printf(out, "%-9s", verb_of(change));
    summary_add_name(out, change->path);
    if (change_is_to_folder(change))
        buf_puts(out, "/");
    add_mode(out, change);
    if (change->is_protected)
        buf_puts(out, " (protected)");
    if (change->outcome == OUTCOME_HOSTS_STAYS)
        buf_puts(out, " (the host's stays)");
    if (change->outcome == OUTCOME_COMMITTED)
        buf_puts(out, " (only in the command's commit)");
    if (change->outcome == OUTCOME_SET_ASIDE)
        buf_puts(out, " (set aside until you merge)");
    if (change->is_merged && change->outcome == OUTCOME_APPLIED)
        buf_puts(out, " (merged with the host's edit)");
    if (change->conflict)
        buf_puts(out, " (conflict: changed on the host too)");
    buf_puts(out, "\n");
}

void summary_add_omissions(struct buf *out, const struct view *view)
{
    each (omission, view->survey.omissions) {
        buf_puts(out, "left out ");
        summary_add_name(out, omission->path);
        buf_printf(out, " (%s)\n", omission->reason);
    }
}

static void add_root_count(struct buf *out, const struct view *view)
{
    size_t count = 0;
    if (view->selection.is_partial)
        return;
    each_node (node, view->ledger.root) {
        struct layer_entry entry = node_entry(node);
        if (entry_is_pending(&entry) && !S_ISDIR(entry.mode))
            count++;
    }
    if (count)
        buf_printf(out,
                   "note     the root has %zu changed file%s, which only sbx-ctl image commit "
                   "takes\n",
                   count, plural(count));
}

void summary_add_count(struct buf *out, const struct view *view)
{
    size_t count = view->survey.changes.count;
    add_root_count(out, view);
    if (!count && !view->survey.omissions.count) {
        buf_puts(out, "No pending changes.\n");
        return;
    }
    buf_printf(out, "%zu pending change%s to ", count, plural(count));
    summary_add_name(out, view->changes.workspace);
    buf_puts(out, "\n");
}

char *sbx_changes_summary_of_paths(const char *folder, const char *const paths[], sbx_error **err)
{
    cleanup_view struct view view;
    struct buf text = {0};
    if (view_open(&view, folder, paths, err) < 0)
        return NULL;
    if (view_mark_protected(&view, err) < 0)
        return NULL;
    each (change, view.survey.changes)
        summary_add_change(&text, change);
    summary_add_omissions(&text, &view);
    each (note, view.survey.notes)
        buf_printf(&text, "note     %s\n", note_as_line(&view.survey.arena, note));
    summary_add_count(&text, &view);
    if (text.failed)
        error_set(err, ENOMEM, "out of memory");
    return buf_take(&text);
}

char *sbx_changes_summary(const char *folder, sbx_error **err)
{
    return sbx_changes_summary_of_paths(folder, NULL, err);
}
