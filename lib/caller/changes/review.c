/* Shows pending changes to a person: each change's line from the summary, then its hunks. */
#include "caller/changes/review.h"

#include "caller/changes/folds.h"
#include "caller/changes/hunks.h"
#include "caller/changes/summary.h"
#include "common/base/text.h"

#include <sandbox/sandbox.h>
#include <sys/ioctl.h>

enum { USUAL_WIDTH = 80, NARROWEST = 16 };
/* A shell runs a script that has a NUL in it, so a NUL must not hide a small file from review. */
#define BINARY_SHOWN_MAX (64 * KIB)

static size_t width_of(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return USUAL_WIDTH;
    if (size.ws_col == 0)
        return USUAL_WIDTH;
    return larger(size.ws_col, NARROWEST);
}

static bool is_unfit_to_show(const struct change *change, const struct buf *contents)
{
    bool has_nul = memchr(buf_text(contents), '\0', contents->length) != NULL;
    if (change->is_protected)
        return false;
    /* Each commit brings compressed objects and an index. */
    if (view_in_repository(change->path))
        return has_nul || !utf8_valid(buf_text(contents), contents->length);
    return has_nul && contents->length > BINARY_SHOWN_MAX;
}

/* Returns 1 if the contents are not shown. */
static int print_contents(struct printer *out, struct view *view, const struct change *change,
                          sbx_error **err)
{
    cleanup_versions struct versions versions = {0};
    const char *why_not = NULL;
    if (view_read(view, change, &versions, &why_not, err) < 0)
        return -1;
    const struct buf *subject = &versions.after;
    if (!change->after)
        subject = &versions.before;
    if (!why_not && is_unfit_to_show(change, subject))
        why_not = "it is binary";
    if (why_not) {
        printer_format(out, "! not shown, because %s (%lld bytes -> %lld bytes)", why_not,
                       (long long)change_old_size(change), (long long)change->size);
        return 1;
    }
    if (is_unfit_to_show(change, &versions.before)) {
        printer_format(out, "! in place of %zu binary bytes", versions.before.length);
        buf_truncate(&versions.before, 0);
    }
    return hunks_text(out, &view->git, &versions.before, &versions.after, err);
}

static int print_changes(struct printer *out, struct view *view, const change_order *changes,
                         size_t *unshown, sbx_error **err)
{
    cleanup_buf struct buf line = {0};
    each (change, *changes) {
        buf_truncate(&line, 0);
        summary_add_change(&line, *change);
        printer_lines(out, &line);
        if (out->code)
            break;
        int result = print_contents(out, view, *change, err);
        if (result < 0)
            return -1;
        if (result > 0)
            (*unshown)++;
    }
    return 0;
}

static void add_fold(struct buf *out, const struct fold *fold)
{
    buf_puts(out, "folded   ");
    summary_add_name(out, fold->folder);
    buf_printf(out, "/ (%zu change%s", fold->count, plural(fold->count));
    if (fold->is_ignored)
        buf_puts(out, ", ignored by git");
    buf_puts(out, "; --summary lists each)\n");
}

/* The command goes in the line's prefix, which is never folded, so that it can be copied whole. */
static void print_note(struct printer *out, struct arena *arena, const struct note *note)
{
    printer_line(out, "note     ", note->sentence, strlen(note->sentence));
    if (note->command)
        printer_line(out, arena_printf(arena, "         %s", note->command), "", 0);
}

int review_write(struct view *view, int fd, sbx_error **err)
{
    cleanup_printer struct printer out = {.fd = fd, .width = width_of(fd)};
    cleanup_buf struct buf lines = {0};
    struct folds folds;
    size_t unshown = 0;
    if (folds_make(&folds, view, err) < 0)
        return -1;
    if (print_changes(&out, view, &folds.sources, &unshown, err) < 0)
        return -1;
    if (print_changes(&out, view, &folds.notable, &unshown, err) < 0)
        return -1;
    each (fold, folds.folded)
        add_fold(&lines, fold);
    summary_add_omissions(&lines, view);
    printer_lines(&out, &lines);
    each (note, view->survey.notes)
        print_note(&out, &view->survey.arena, note);
    buf_truncate(&lines, 0);
    summary_add_count(&lines, view);
    printer_lines(&out, &lines);
    if (unshown)
        printer_format(&out, "! the contents of %zu of them are not shown", unshown);
    if (printer_flush(&out) < 0)
        return fail_errno(err, "cannot write the review");
    return 0;
}

int sbx_changes_write_review_of_paths(const char *folder, const char *const paths[], int fd,
                                      sbx_error **err)
{
    cleanup_view struct view view;
    if (view_open(&view, folder, paths, err) < 0)
        return -1;
    if (view_mark_protected(&view, err) < 0)
        return -1;
    return review_write(&view, fd, err);
}

int sbx_changes_write_review(const char *folder, int fd, sbx_error **err)
{
    return sbx_changes_write_review_of_paths(folder, NULL, fd, err);
}
