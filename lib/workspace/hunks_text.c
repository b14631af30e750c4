/* A line diff, by Myers's O(ND) algorithm. */
#include "base/arena.h"
#include "workspace/hunks.h"

/* Past this many edits the rest is shown as replaced whole, which is as correct and far cheaper. */
enum { CONTEXT = 3, EDITS_MAX = 2000 };

struct line {
    const char *text;
    size_t length; /* With its newline, if it has one. */
    bool changed;
};

typedef VEC(struct line) line_list;

static line_list split_lines(struct arena *arena, const struct buf *text)
{
    line_list lines = {0};
    for (size_t at = 0; at < text->length;) {
        const char *end = memchr(text->data + at, '\n', text->length - at);
        size_t length = end ? (size_t)(end + 1 - text->data) - at : text->length - at;
        *vec_push(arena, &lines) = (struct line){text->data + at, length, false};
        at += length;
    }
    return lines;
}

static bool same_line(const struct line *a, const struct line *b)
{
    return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

/* reach[edits][k] is how far into `old` that many edits get on the diagonal k = x - y. */
static bool came_by_insertion(const long *previous, long k, long edits)
{
    return k == -edits || (k != edits && previous[k - 1] < previous[k + 1]);
}

static void trace_back(long *const *reach, long edits, long k, line_list old, line_list new)
{
    for (; edits > 0; edits--) {
        bool insertion = came_by_insertion(reach[edits - 1], k, edits);
        k += insertion ? 1 : -1;
        long x = reach[edits - 1][k];
        (insertion ? &new.items[x - k] : &old.items[x])->changed = true;
    }
}

static bool mark_shortest(struct arena *arena, line_list old, line_list new)
{
    long *reach[EDITS_MAX], width = (long)old.count, height = (long)new.count;
    for (long edits = 0; edits < EDITS_MAX; edits++) {
        long *row = arena_alloc(arena, (size_t)(2 * edits + 1) * sizeof *row);
        if (!row)
            return false;
        reach[edits] = row + edits;
        for (long k = -edits; k <= edits; k += 2) {
            const long *previous = edits ? reach[edits - 1] : NULL;
            long x = !previous                               ? 0
                     : came_by_insertion(previous, k, edits) ? previous[k + 1]
                                                             : previous[k - 1] + 1;
            while (x < width && x - k < height && same_line(&old.items[x], &new.items[x - k]))
                x++;
            reach[edits][k] = x;
            if (x == width && x - k == height) {
                trace_back(reach, edits, k, old, new);
                return true;
            }
        }
    }
    return false;
}

static void add_line(struct buf *out, const char *mark, const struct line *line)
{
    buf_puts(out, mark);
    buf_add(out, line->text, line->length);
    if (line->text[line->length - 1] != '\n')
        buf_puts(out, "\n\\ No newline at end of file\n");
}

static bool changed_at(const line_list *lines, size_t at)
{
    return at < lines->count && lines->items[at].changed;
}

/* How many unchanged lines follow; *more says whether a change comes after them. */
static size_t unchanged_run(const line_list *old, const line_list *new, size_t x, size_t y,
                            bool *more)
{
    size_t run = 0;
    while (x + run < old->count && !changed_at(old, x + run) && !changed_at(new, y + run))
        run++;
    *more = changed_at(old, x + run) || changed_at(new, y + run);
    return run;
}

static void add_hunks(struct buf *out, const line_list *old, const line_list *new)
{
    bool more;
    for (size_t x = 0, y = 0, run; run = unchanged_run(old, new, x, y, &more), more;) {
        cleanup_buf struct buf body = {0};
        size_t skipped = run - smaller(run, CONTEXT), first_x = x += skipped,
               first_y = y += skipped;
        for (run -= skipped;;) {
            for (; run; run--, y++)
                add_line(&body, " ", &old->items[x++]);
            if (!more)
                break;
            while (changed_at(old, x))
                add_line(&body, "-", &old->items[x++]);
            while (changed_at(new, y))
                add_line(&body, "+", &new->items[y++]);
            run = unchanged_run(old, new, x, y, &more);
            more = more && run <= 2 * (size_t)CONTEXT;
            run = more ? run : smaller(run, CONTEXT);
        }
        buf_printf(out, "@@ -%zu,%zu +%zu,%zu @@\n", first_x + (x > first_x), x - first_x,
                   first_y + (y > first_y), y - first_y);
        buf_add(out, body.data, body.length);
        out->failed |= body.failed;
    }
}

void hunks_text(struct buf *out, const struct buf *before, const struct buf *after)
{
    cleanup_arena struct arena arena = {0};
    line_list old = split_lines(&arena, before), new = split_lines(&arena, after);
    if (!mark_shortest(&arena, old, new)) {
        each (line, old)
            line->changed = true;
        each (line, new)
            line->changed = true;
    }
    out->failed |= arena.failed;
    if (!out->failed)
        add_hunks(out, &old, &new);
}
