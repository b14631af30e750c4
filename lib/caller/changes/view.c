/* Opens pending changes for showing, and words their summary. */
#include "caller/changes/view.h"

#include "caller/changes/layer.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>
#include <strings.h>

/* Both versions are held in memory, and git takes no patch of this size. */
#define FILE_MAX GIB
enum { UNWRAPPED_NAME_MAX = 70 };

int view_open(struct view *view, const char *folder, sbx_error **err)
{
    *view = (struct view){.changes.lock = -1, .survey = SURVEY_NONE};
    if (changes_open(&view->changes, folder, CHANGES_LOOK, err) < 0)
        return -1;
    return survey_make(&view->survey, &view->changes, err);
}

void view_close(struct view *view)
{
    libgit_close(&view->git);
    survey_free(&view->survey);
    changes_close(&view->changes);
}

void versions_free(struct versions *versions)
{
    buf_free(&versions->before);
    buf_free(&versions->after);
}

static int read_version(int root, const char *path, mode_t mode, struct buf *out)
{
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 0;
    return layer_read(root, path, mode, out, FILE_MAX);
}

static int read_versions(const struct survey *survey, const struct change *change,
                         struct versions *versions)
{
    off_t old_size = change->before ? change->host.size : 0;
    if (larger((uint64_t)old_size, (uint64_t)change->size) >= FILE_MAX) {
        errno = EFBIG;
        return -1;
    }
    if (read_version(survey->lower, change->path, change->before, &versions->before) < 0)
        return -1;
    return read_version(survey->upper, change->path, change->after, &versions->after);
}

int view_read(struct view *view, const struct change *change, struct versions *versions,
              const char **why_not, sbx_error **err)
{
    if (read_versions(&view->survey, change, versions) == 0)
        return 0;
    int code = errno;
    switch (code) {
    case EFBIG:
        *why_not = "it has 1 GiB or more";
        return 1;
    case EACCES:
        *why_not = "it cannot be read";
        return 1;
    case ENOENT:
        *why_not = "it has just been removed";
        return 1;
    default:
        return fail(err, code, "cannot read %s: %s", quote_word(&view->survey.arena, change->path),
                    strerror(code));
    }
}

static bool is_named(const char *component, size_t length, const char *name)
{
    return length == strlen(name) && strncasecmp(component, name, length) == 0;
}

/* Git also refuses the names that Windows would take for ".git". */
bool view_in_repository(const char *path)
{
    while (*path) {
        size_t length = strcspn(path, "/\\:");
        while (length > 0 && strchr(". ", path[length - 1]))
            length--;
        if (is_named(path, length, ".git") || is_named(path, length, "git~1"))
            return true;
        path += strcspn(path, "/\\");
        path += strspn(path, "/\\");
    }
    return false;
}

void view_add_name(struct buf *out, const char *path)
{
    cleanup_buf struct buf quoted = {0};
    quote_path(&quoted, "", path);
    bool needs_quotes = *buf_text(&quoted) != '"' && strpbrk(path, " (");
    const char *quote = needs_quotes ? "\"" : "";
    /* Where a terminal wraps a long name, spaces would let its rest pass for another line. */
    const char *space = quoted.length > UNWRAPPED_NAME_MAX ? "\\040" : " ";
    buf_puts(out, quote);
    for (const char *rest = buf_text(&quoted); *rest;) {
        size_t length = strcspn(rest, " ");
        buf_add(out, rest, length);
        rest += length;
        if (*rest) {
            buf_puts(out, space);
            rest++;
        }
    }
    buf_puts(out, quote);
    out->failed |= quoted.failed;
}

static const char *verb_of(const struct change *change)
{
    if (!change->before)
        return "added";
    return change->after ? "modified" : "deleted";
}

static void add_mode(struct buf *out, const struct change *change)
{
    unsigned old = change->before & 07777, new = change->after & 07777;
    unsigned usual = S_ISDIR(change->after) ? 0755 : 0644;
    if (S_ISLNK(change->before) || S_ISLNK(change->after))
        buf_puts(out, " (link)");
    else if (change->before && change->after && old != new)
        buf_printf(out, " (mode %03o -> %03o)", old, new);
    else if (!change->before && new != usual)
        buf_printf(out, " (mode %03o)", new);
}

void view_add_change(struct buf *out, const struct change *change)
{
    buf_printf(out, "%-9s", verb_of(change));
    view_add_name(out, change->path);
    if (S_ISDIR(change->before) || S_ISDIR(change->after))
        buf_puts(out, "/");
    add_mode(out, change);
    if (change->is_protected)
        buf_puts(out, " (protected)");
    if (change->conflict)
        buf_puts(out, " (conflict: changed on the host too)");
    buf_puts(out, "\n");
}

void view_add_ending(struct buf *out, const struct view *view)
{
    size_t count = view->survey.changes.count;
    each (omission, view->survey.omissions) {
        buf_puts(out, "left out ");
        view_add_name(out, omission->path);
        buf_printf(out, " (%s)\n", omission->reason);
    }
    if (!count && !view->survey.omissions.count) {
        buf_puts(out, "No pending changes.\n");
        return;
    }
    buf_printf(out, "%zu pending change%s to ", count, count == 1 ? "" : "s");
    view_add_name(out, view->changes.workspace);
    buf_puts(out, "\n");
}

char *sbx_changes_summary(const char *folder, sbx_error **err)
{
    cleanup_view struct view view;
    struct buf text = {0};
    if (view_open(&view, folder, err) < 0)
        return NULL;
    if (survey_mark_protected(&view.survey, &view.changes, err) < 0)
        return NULL;
    each (change, view.survey.changes)
        view_add_change(&text, change);
    view_add_ending(&text, &view);
    if (text.failed)
        error_set(err, ENOMEM, "out of memory");
    return buf_take(&text);
}
