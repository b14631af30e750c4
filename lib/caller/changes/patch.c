/* Writes pending changes as a patch for `git apply`. */
#include "caller/changes/hunks.h"
#include "caller/changes/summary.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>

#define NO_BLOB "0000000000000000000000000000000000000000"
enum { GIT_FILE = 0100644, GIT_PROGRAM = 0100755, GIT_LINK = 0120000, GIT_SUBMODULE = 0160000 };

static unsigned git_mode(mode_t mode)
{
    if (!mode)
        return 0;
    if (S_ISDIR(mode))
        return GIT_SUBMODULE;
    if (S_ISLNK(mode))
        return GIT_LINK;
    if (mode & S_IXUSR)
        return GIT_PROGRAM;
    return GIT_FILE;
}

/* A pipe may end at a pager, where an escape, a backspace or a lone CR could hide a line. */
static bool needs_encoding(const struct buf *contents)
{
    for (size_t at = 0; at < contents->length; at++) {
        switch (contents->data[at]) {
        case '\0':
        case '\033':
        case '\b':
            return true;
        case '\r':
            if (contents->data[at + 1] != '\n')
                return true;
            break;
        default:
            break;
        }
    }
    return false;
}

static void add_side(struct buf *out, const char *mark, const char *prefix, const char *path,
                     mode_t mode)
{
    buf_puts(out, mark);
    if (!mode) {
        buf_puts(out, "/dev/null\n");
        return;
    }
    quote_path(out, prefix, path);
    /* Git ends a name that has a space with a tab. */
    if (strchr(path, ' '))
        buf_puts(out, "\t");
    buf_puts(out, "\n");
}

static void add_header(struct buf *out, const struct change *change)
{
    unsigned old = git_mode(change->before);
    unsigned new = git_mode(change->after);
    buf_puts(out, "diff --git ");
    quote_path(out, "a/", change->path);
    buf_puts(out, " ");
    quote_path(out, "b/", change->path);
    buf_puts(out, "\n");
    if (!old)
        buf_printf(out, "new file mode %o\n", new);
    else if (!new)
        buf_printf(out, "deleted file mode %o\n", old);
    else if (old != new)
        buf_printf(out, "old mode %o\nnew mode %o\n", old, new);
}

static int add_blob_name(struct buf *out, struct libgit *git, mode_t mode,
                         const struct buf *contents, sbx_error **err)
{
    if (mode)
        return libgit_add_blob_name(git, out, contents, err);
    buf_puts(out, NO_BLOB);
    return 0;
}

/* `git apply` checks these names before it applies a binary hunk. */
static int add_index(struct buf *out, struct libgit *git, const struct change *change,
                     const struct versions *versions, sbx_error **err)
{
    buf_puts(out, "index ");
    if (add_blob_name(out, git, change->before, &versions->before, err) < 0)
        return -1;
    buf_puts(out, "..");
    if (add_blob_name(out, git, change->after, &versions->after, err) < 0)
        return -1;
    if (git_mode(change->before) == git_mode(change->after))
        buf_printf(out, " %o", git_mode(change->after));
    buf_puts(out, "\n");
    return 0;
}

static bool same_contents(const struct buf *a, const struct buf *b)
{
    return a->length == b->length && memcmp(buf_text(a), buf_text(b), a->length) == 0;
}

static int print_change(struct printer *out, struct libgit *git, const struct change *change,
                        const struct versions *versions, sbx_error **err)
{
    cleanup_buf struct buf header = {0};
    const struct buf *before = &versions->before;
    const struct buf *after = &versions->after;
    add_header(&header, change);
    if (same_contents(before, after)) {
        if (git_mode(change->before) != git_mode(change->after))
            printer_lines(out, &header);
        return 0;
    }
    if (add_index(&header, git, change, versions, err) < 0)
        return -1;
    if (needs_encoding(before) || needs_encoding(after)) {
        printer_lines(out, &header);
        return hunks_binary(out, after, err);
    }
    add_side(&header, "--- ", "a/", change->path, change->before);
    add_side(&header, "+++ ", "b/", change->path, change->after);
    printer_lines(out, &header);
    return hunks_text(out, git, before, after, err);
}

/* Git skips the lines between two files' patches. */
static void print_omission(struct printer *out, const char *path, const char *reason)
{
    cleanup_buf struct buf line = {0};
    buf_puts(&line, "# left out ");
    summary_add_name(&line, path);
    buf_printf(&line, " (%s)\n", reason);
    printer_lines(out, &line);
}

/*
 * Git removes a folder with its last file, so an empty one would stay and block the file that takes
 * its parent's place. Removing it as a submodule makes git call rmdir.
 */
static bool is_empty_folder_in_the_way(const struct survey *survey, const struct change *change)
{
    if (!S_ISDIR(change->before) || !change->makes_room)
        return false;
    bool had_contents = change > survey->changes.items && path_below(change[-1].path, change->path);
    /* What replaces it comes later, so there is a next change. */
    bool is_replaced_itself = equal(change[1].path, change->path);
    return !had_contents && !is_replaced_itself;
}

/*
 * A patch has no folders or special files, and git takes none that touches a repository. But a
 * workspace's changes are mostly to one, and whoever reads the patch must see those.
 */
static bool fits_patch(const struct view *view, const struct change *change)
{
    mode_t mode = change->after;
    if (!mode)
        mode = change->before;
    if (!view->is_workspace && (change->blobs || view_in_repository(change->path)))
        return false;
    if (S_ISREG(mode) || S_ISLNK(mode))
        return true;
    return is_empty_folder_in_the_way(&view->survey, change);
}

int sbx_changes_write_patch_of_paths(const char *folder, const char *const paths[], int fd,
                                     sbx_error **err)
{
    cleanup_printer struct printer out = {.fd = fd};
    cleanup_view struct view view;
    if (view_open(&view, folder, paths, err) < 0)
        return -1;
    size_t missing = view.survey.omissions.count;
    each (omission, view.survey.omissions)
        print_omission(&out, omission->path, omission->reason);
    each (change, view.survey.changes) {
        cleanup_versions struct versions versions = {0};
        const char *why_not = NULL;
        if (out.code)
            break;
        if (!fits_patch(&view, change))
            continue;
        if (view_read(&view, change, &versions, &why_not, err) < 0)
            return -1;
        if (why_not) {
            print_omission(&out, change->path, why_not);
            missing++;
        } else if (print_change(&out, &view.git, change, &versions, err) < 0) {
            return -1;
        }
    }
    if (printer_flush(&out) < 0)
        return fail_errno(err, "cannot write the patch");
    return (int)smaller(missing, INT_MAX);
}

int sbx_changes_write_patch(const char *folder, int fd, sbx_error **err)
{
    return sbx_changes_write_patch_of_paths(folder, NULL, fd, err);
}
