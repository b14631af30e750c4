/* A line diff, by Myers's O(ND) algorithm. */
#include "caller/changes/edits.h"

/* Past either bound, all from the first difference to the last is one edit, which is as correct. */
enum { STEPS_MAX = 2000, PASSES_MAX = 64 };
#define BYTES_ALWAYS_ALLOWED (256 * MIB)
#define UNREACHED SIZE_MAX

struct search {
    const struct buf *old, *new;
    struct edit span; /* What is left without the lines that both texts start and end with. */
    /* reach[steps][removed]: how far that many added or removed lines get. */
    struct position **reach;
    uint64_t bytes_read;
};

size_t edits_line_end(const struct buf *text, size_t at)
{
    const char *newline = memchr(buf_text(text) + at, '\n', text->length - at);
    return newline ? (size_t)(newline - text->data) + 1 : text->length;
}

static struct position skip_common_lines(struct search *search, struct position from)
{
    const char *old = buf_text(search->old) + from.old, *new = buf_text(search->new) + from.new;
    size_t old_left = search->span.end.old - from.old, new_left = search->span.end.new - from.new;
    size_t limit = smaller(old_left, new_left), same = 0, whole_lines = 0;
    while (same < limit && old[same] == new[same]) {
        same++;
        if (old[same - 1] == '\n')
            whole_lines = same;
    }
    search->bytes_read += same;
    if (same == old_left && same == new_left)
        return search->span.end;
    return (struct position){from.old + whole_lines, from.new + whole_lines};
}

static bool starts_line(const struct buf *text, size_t at)
{
    return at == 0 || text->data[at - 1] == '\n';
}

static void trim_common_end(struct search *search)
{
    struct edit *span = &search->span;
    struct position at = span->end;
    while (at.old > span->start.old && at.new > span->start.new) {
        at.old--;
        at.new --;
        if (search->old->data[at.old] != search->new->data[at.new])
            return;
        if (starts_line(search->old, at.old) && starts_line(search->new, at.new))
            span->end = at;
    }
}

/* The one added or removed line by which reach[steps][removed] is best entered. */
static struct edit last_step(struct search *search, size_t steps, size_t removed)
{
    const struct position *previous = search->reach[steps - 1], *end = &search->span.end;
    struct edit best = {.end = {UNREACHED, UNREACHED}};
    if (removed > 0 && previous[removed - 1].old < end->old) {
        best = (struct edit){previous[removed - 1], previous[removed - 1]};
        best.end.old = edits_line_end(search->old, best.start.old);
        search->bytes_read += best.end.old - best.start.old;
    }
    if (removed == steps || previous[removed].new >= end->new)
        return best;
    if (best.end.old == UNREACHED || previous[removed].old >= best.end.old) {
        best = (struct edit){previous[removed], previous[removed]};
        best.end.new = edits_line_end(search->new, best.start.new);
        search->bytes_read += best.end.new - best.start.new;
    }
    return best;
}

static bool same_position(const struct position *a, const struct position *b)
{
    return a->old == b->old && a->new == b->new;
}

static edit_list trace_back(struct arena *arena, struct search *search, size_t steps,
                            size_t removed)
{
    edit_list backwards = {0}, edits = {0};
    for (; steps > 0; steps--) {
        struct edit step = last_step(search, steps, removed);
        struct edit *next = backwards.count ? &backwards.items[backwards.count - 1] : NULL;
        if (step.end.old > step.start.old)
            removed--;
        if (next && same_position(&next->start, &step.end))
            next->start = step.start;
        else
            *vec_push(arena, &backwards) = step;
    }
    for (size_t i = backwards.count; i-- > 0;)
        *vec_push(arena, &edits) = backwards.items[i];
    return edits;
}

/* Returns no edits if it reaches a bound. */
static edit_list find_shortest(struct arena *arena, struct search *search)
{
    uint64_t budget =
        BYTES_ALWAYS_ALLOWED + PASSES_MAX * (search->old->length + search->new->length);
    struct position *reach[STEPS_MAX] = {&search->span.start};
    edit_list edits = {0};
    search->reach = reach;
    for (size_t steps = 1; steps < STEPS_MAX && !edits.count; steps++) {
        reach[steps] = arena_alloc(arena, (steps + 1) * sizeof **reach);
        if (!reach[steps] || search->bytes_read > budget)
            break;
        for (size_t removed = 0; removed <= steps && search->bytes_read <= budget; removed++) {
            struct position at = last_step(search, steps, removed).end;
            if (at.old != UNREACHED)
                at = skip_common_lines(search, at);
            reach[steps][removed] = at;
            if (same_position(&at, &search->span.end)) {
                edits = trace_back(arena, search, steps, removed);
                break;
            }
        }
    }
    search->reach = NULL;
    return edits;
}

edit_list edits_find(struct arena *arena, const struct buf *old, const struct buf *new)
{
    struct search search = {.old = old, .new = new, .span.end = {old->length, new->length}};
    struct edit *span = &search.span;
    edit_list edits = {0};
    span->start = skip_common_lines(&search, span->start);
    if (same_position(&span->start, &span->end))
        return edits;
    trim_common_end(&search);
    if (span->start.old < span->end.old && span->start.new < span->end.new)
        edits = find_shortest(arena, &search);
    if (!edits.count)
        *vec_push(arena, &edits) = *span;
    return edits;
}
