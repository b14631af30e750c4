/* Prints the edits between two texts as unified hunks. */
#include "caller/changes/edits.h"
#include "caller/changes/hunks.h"

enum { CONTEXT = 3 };

struct hunks {
    struct printer *out;
    const struct buf *old, *new;
    struct position printed;     /* Where the last hunk ended. */
    size_t old_lines, new_lines; /* The number of lines before `printed`. */
};

static size_t count_lines(const struct buf *text, size_t from, size_t to)
{
    size_t count = 0;
    for (size_t at = from; at < to; at = edits_skip_lines(text, at, 1))
        count++;
    return count;
}

static size_t lines_back(const struct buf *text, size_t at, int count)
{
    for (int i = 0; i < count && at > 0; i++) {
        const char *newline = memrchr(text->data, '\n', at - 1);
        if (!newline)
            return 0;
        at = (size_t)(newline - text->data) + 1;
    }
    return at;
}

static void print_lines(struct printer *out, const char *mark, const struct buf *text, size_t from,
                        size_t to)
{
    while (from < to && !out->code) {
        size_t end = edits_skip_lines(text, from, 1);
        if (text->data[end - 1] == '\n') {
            printer_line(out, mark, text->data + from, end - from - 1);
        } else {
            printer_line(out, mark, text->data + from, end - from);
            printer_format(out, "\\ No newline at end of file");
        }
        from = end;
    }
}

/* An empty range is named by the line before it. */
static size_t first_line(size_t lines_before, size_t count)
{
    if (count == 0)
        return lines_before;
    return lines_before + 1;
}

static void print_range(struct hunks *hunks, const struct line_edit *range)
{
    size_t skipped = count_lines(hunks->old, hunks->printed.old, range->start.old);
    size_t old_count = count_lines(hunks->old, range->start.old, range->end.old);
    size_t new_count = count_lines(hunks->new, range->start.new, range->end.new);
    printer_format(hunks->out, "@@ -%zu,%zu +%zu,%zu @@",
                   first_line(hunks->old_lines + skipped, old_count), old_count,
                   first_line(hunks->new_lines + skipped, new_count), new_count);
    hunks->old_lines += skipped + old_count;
    hunks->new_lines += skipped + new_count;
    hunks->printed = range->end;
}

static void print_hunk(struct hunks *hunks, const struct line_edit *first,
                       const struct line_edit *last)
{
    size_t lead = first->start.old - lines_back(hunks->old, first->start.old, CONTEXT);
    size_t tail = edits_skip_lines(hunks->old, last->end.old, CONTEXT) - last->end.old;
    struct line_edit range = {{first->start.old - lead, first->start.new - lead},
                              {last->end.old + tail, last->end.new + tail}};
    size_t at = range.start.old;
    print_range(hunks, &range);
    for (const struct line_edit *edit = first; edit <= last; edit++) {
        print_lines(hunks->out, " ", hunks->old, at, edit->start.old);
        print_lines(hunks->out, "-", hunks->old, edit->start.old, edit->end.old);
        print_lines(hunks->out, "+", hunks->new, edit->start.new, edit->end.new);
        at = edit->end.old;
    }
    print_lines(hunks->out, " ", hunks->old, at, range.end.old);
}

/* Two edits share a hunk if their lines of context would touch. */
static bool shares_hunk_with_next(const struct buf *old, const line_edits *edits, size_t index)
{
    if (index + 1 == edits->count)
        return false;
    size_t reach = edits_skip_lines(old, edits->items[index].end.old, 2 * (size_t)CONTEXT);
    return edits->items[index + 1].start.old <= reach;
}

int hunks_text(struct printer *out, struct libgit *git, const struct buf *before,
               const struct buf *after, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct hunks hunks = {.out = out, .old = before, .new = after};
    line_edits edits = {0};
    if (edits_find(git, &arena, before, after, &edits, err) < 0)
        return -1;
    size_t first = 0;
    for (size_t last = 0; last < edits.count; last++) {
        if (shares_hunk_with_next(before, &edits, last))
            continue;
        print_hunk(&hunks, &edits.items[first], &edits.items[last]);
        first = last + 1;
    }
    return 0;
}
