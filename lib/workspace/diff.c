/* Shows pending changes: as a summary, and as a patch. */
#include "base/file.h"
#include "base/quote.h"
#include "protect/protected.h"
#include "workspace/hunks.h"
#include "workspace/survey.h"

#include <sandbox/sandbox.h>

#define NO_BLOB "0000000000000000000000000000000000000000"

static int survey_folder(const char *folder, struct changes *changes, struct survey *survey,
                         sbx_error **err)
{
    return changes_open(changes, folder, CHANGES_LOOK, err) < 0 ? -1
                                                                : survey_make(survey, changes, err);
}

char *sbx_changes_summary(const char *folder, sbx_error **err)
{
    cleanup_changes struct changes changes = {.lock = -1};
    cleanup_survey struct survey survey = {.upper = -1, .lower = -1};
    struct buf text = {0};
    if (survey_folder(folder, &changes, &survey, err) < 0)
        return NULL;
    each (change, survey.changes) {
        bool is_folder = S_ISDIR(change->before | change->after);
        buf_puts(&text, !change->before ? "added    " : change->after ? "modified " : "deleted  ");
        quote_path(&text, "", change->path);
        buf_printf(&text, "%s%s%s\n", is_folder ? "/" : "",
                   !is_folder && protected_name(change->path) ? " (protected)" : "",
                   change->conflict ? " (conflict: changed on the host too)" : "");
    }
    if (survey.changes.count)
        buf_printf(&text, "%zu pending change%s to %s\n", survey.changes.count,
                   survey.changes.count == 1 ? "" : "s", changes.workspace);
    else
        buf_puts(&text, "No pending changes.\n");
    if (text.failed)
        error_set(err, ENOMEM, "out of memory");
    return buf_take(&text);
}

static unsigned git_mode(mode_t mode)
{
    return !mode ? 0 : S_ISLNK(mode) ? 0120000 : mode & S_IXUSR ? 0100755 : 0100644;
}

/* An escape sequence counts too: printed, it could hide a line from the person who reviews it. */
static bool is_binary(const struct buf *contents)
{
    return memchr(buf_text(contents), '\0', contents->length) ||
           memchr(buf_text(contents), '\033', contents->length);
}

static void add_side(struct buf *out, const char *mark, const char *prefix, const char *path,
                     mode_t mode)
{
    buf_puts(out, mark);
    quote_path(out, mode ? prefix : "", mode ? path : "/dev/null");
    buf_puts(out, mode && strchr(path, ' ') ? "\t\n" : "\n");
}

static void add_header(struct buf *out, const struct change *change)
{
    unsigned old = git_mode(change->before), new = git_mode(change->after);
    buf_puts(out, "diff --git ");
    quote_path(out, "a/", change->path);
    buf_puts(out, " ");
    quote_path(out, "b/", change->path);
    if (!old || !new)
        buf_printf(out, "\n%s file mode %o\n", old ? "deleted" : "new", old | new);
    else if (old != new)
        buf_printf(out, "\nold mode %o\nnew mode %o\n", old, new);
    else
        buf_puts(out, "\n");
}

static void add_index(struct buf *out, const struct change *change, const struct buf *before,
                      const struct buf *after)
{
    buf_puts(out, "index ");
    change->before ? hunks_blob_name(out, before) : buf_puts(out, NO_BLOB);
    buf_puts(out, "..");
    change->after ? hunks_blob_name(out, after) : buf_puts(out, NO_BLOB);
    if (git_mode(change->before) == git_mode(change->after))
        buf_printf(out, " %o", git_mode(change->after));
    buf_puts(out, "\n");
}

static int add_file(struct buf *out, const struct survey *survey, const struct change *change)
{
    cleanup_buf struct buf before = {0};
    cleanup_buf struct buf after = {0};
    if ((change->before && layer_read(survey->lower, change->path, change->before, &before) < 0) ||
        (change->after && layer_read(survey->upper, change->path, change->after, &after) < 0))
        return -1;
    bool same = before.length == after.length &&
                memcmp(buf_text(&before), buf_text(&after), after.length) == 0;
    if (!same || git_mode(change->before) != git_mode(change->after))
        add_header(out, change);
    if (same)
        return 0;
    add_index(out, change, &before, &after);
    if (is_binary(&before) || is_binary(&after)) {
        hunks_binary(out, &after);
    } else {
        add_side(out, "--- ", "a/", change->path, change->before);
        add_side(out, "+++ ", "b/", change->path, change->after);
        hunks_text(out, &before, &after);
    }
    return 0;
}

/* A patch has no folders or special files, and git takes none that touches a repository. */
static bool fits_patch(const struct change *change)
{
    mode_t mode = change->after ? change->after : change->before;
    const char *path = change->path;
    return (S_ISREG(mode) || S_ISLNK(mode)) && !after(path, ".git/") && !strstr(path, "/.git/") &&
           !equal(path, ".git") && !ends_with(path, "/.git");
}

int sbx_changes_write_patch(const char *folder, int fd, sbx_error **err)
{
    cleanup_changes struct changes changes = {.lock = -1};
    cleanup_survey struct survey survey = {.upper = -1, .lower = -1};
    if (survey_folder(folder, &changes, &survey, err) < 0)
        return -1;
    each (change, survey.changes) {
        cleanup_buf struct buf text = {0};
        if (fits_patch(change) && add_file(&text, &survey, change) < 0)
            return fail_errno(err, "cannot read %s", change->path);
        if (text.failed)
            return fail_memory(err);
        if (fd_write_all(fd, text.data, text.length) < 0)
            return fail_errno(err, "cannot write the patch");
    }
    return 0;
}
