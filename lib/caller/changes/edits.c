/*
 * Has libgit2 compare two texts, one window at a time.
 *
 * libgit2 keeps some 50 bytes for each line, and its time is quadratic for lines that were chosen
 * to collide in its hash table. A command could use either to stall whoever reads the diff. So
 * libgit2 sees only a bounded window, which starts at the next line that differs.
 */
#include "caller/changes/edits.h"

#include "common/base/clock.h"

enum { WINDOW_LINES = 4096 };
#define WINDOW_BYTES (4 * MIB)

/* Past either bound, the rest of the file becomes one edit. That is longer to read, but correct. */
enum { EDITS_MAX = 100000 };
#define CPU_TIME_MAX (5 * SECOND)

struct edit_finder {
    struct libgit *git;
    struct arena *arena;
    const struct buf *old, *new;
    struct line_edit rest; /* What has not been compared yet. */
    line_edits *edits;
};

/* The part of one text that libgit2 sees. */
struct text_window {
    const struct buf *text;
    size_t start, end;
    bool is_cut;         /* More of the text waits to be compared after it. */
    size_t line, offset; /* The line that was last looked up, and where it starts. */
};

size_t edits_skip_lines(const struct buf *text, size_t at, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *newline = memchr(buf_text(text) + at, '\n', text->length - at);
        if (!newline)
            return text->length;
        at = (size_t)(newline - text->data) + 1;
    }
    return at;
}

static void skip_common_start(struct edit_finder *finder)
{
    struct line_edit *rest = &finder->rest;
    const char *old = buf_text(finder->old) + rest->start.old;
    const char *new = buf_text(finder->new) + rest->start.new;
    size_t old_left = rest->end.old - rest->start.old;
    size_t new_left = rest->end.new - rest->start.new;
    size_t limit = smaller(old_left, new_left);
    size_t same = 0;
    size_t whole_lines = 0;
    while (same < limit && old[same] == new[same]) {
        same++;
        if (old[same - 1] == '\n')
            whole_lines = same;
    }
    /* The last line needs no newline. */
    if (same == larger(old_left, new_left))
        whole_lines = same;
    rest->start.old += whole_lines;
    rest->start.new += whole_lines;
}

static bool starts_line(const struct buf *text, size_t at)
{
    return at == 0 || text->data[at - 1] == '\n';
}

static void skip_common_end(struct edit_finder *finder)
{
    struct line_edit *rest = &finder->rest;
    const struct position end = rest->end;
    size_t limit = smaller(end.old - rest->start.old, end.new - rest->start.new);
    for (size_t same = 1; same <= limit; same++) {
        struct position at = {end.old - same, end.new - same};
        if (finder->old->data[at.old] != finder->new->data[at.new])
            return;
        if (starts_line(finder->old, at.old) && starts_line(finder->new, at.new))
            rest->end = at;
    }
}

static bool same_position(struct position a, struct position b)
{
    return a.old == b.old && a.new == b.new;
}

static void add_edit(struct edit_finder *finder, struct line_edit edit)
{
    line_edits *edits = finder->edits;
    finder->rest.start = edit.end;
    if (edits->count && same_position(edits->items[edits->count - 1].end, edit.start))
        edits->items[edits->count - 1].end = edit.end;
    else
        *vec_push(finder->arena, edits) = edit;
}

static struct text_window open_window(const struct buf *text, size_t start, size_t limit)
{
    size_t end = start;
    for (size_t lines = 0; lines < WINDOW_LINES && end < limit; lines++) {
        end = edits_skip_lines(text, end, 1);
        if (end - start >= WINDOW_BYTES)
            break;
    }
    return (struct text_window){
        .text = text, .start = start, .end = end, .is_cut = end < limit, .offset = start};
}

static struct libgit_text window_text(const struct text_window *window)
{
    return (struct libgit_text){window->text->data + window->start, window->end - window->start};
}

/* Lines must be looked up in rising order. */
static size_t offset_of_line(struct text_window *window, size_t line)
{
    window->offset = edits_skip_lines(window->text, window->offset, line - window->line);
    window->line = line;
    return window->offset;
}

/* A line near the cut may seem added or removed only because its match lies beyond the cut. */
static bool is_near_cut(const struct text_window *window, size_t offset)
{
    return window->is_cut && offset - window->start > window->end - offset;
}

static struct line_edit locate(struct text_window *old, struct text_window *new,
                               const struct libgit_difference *difference)
{
    struct line_edit edit;
    edit.start.old = offset_of_line(old, difference->old_first);
    edit.start.new = offset_of_line(new, difference->new_first);
    edit.end.old = offset_of_line(old, difference->old_first + difference->old_count);
    edit.end.new = offset_of_line(new, difference->new_first + difference->new_count);
    return edit;
}

/* Adds at least one edit. The first lines of the two windows differ. */
static int compare_next_window(struct edit_finder *finder, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    const struct line_edit *rest = &finder->rest;
    struct text_window old = open_window(finder->old, rest->start.old, rest->end.old);
    struct text_window new = open_window(finder->new, rest->start.new, rest->end.new);
    libgit_differences differences = {0};
    if (libgit_compare(finder->git, &arena, window_text(&old), window_text(&new), &differences,
                       err) < 0)
        return -1;
    /* libgit2 has given up in silence. A change must never go unshown for that. */
    if (!differences.count) {
        add_edit(finder, (struct line_edit){rest->start, {old.end, new.end}});
        return 0;
    }
    add_edit(finder, locate(&old, &new, &differences.items[0]));
    for (size_t i = 1; i < differences.count; i++) {
        struct line_edit edit = locate(&old, &new, &differences.items[i]);
        if (is_near_cut(&old, edit.start.old) || is_near_cut(&new, edit.start.new))
            break;
        add_edit(finder, edit);
    }
    return 0;
}

static uint64_t thread_cpu_time(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec / 1000;
}

static bool has_lines_on_both_sides(const struct line_edit *edit)
{
    return edit->start.old < edit->end.old && edit->start.new < edit->end.new;
}

int edits_find(struct libgit *git, struct arena *arena, const struct buf *old,
               const struct buf *new, line_edits *edits, sbx_error **err)
{
    struct edit_finder finder = {.git = git,
                                 .arena = arena,
                                 .old = old,
                                 .new = new,
                                 .rest.end = {old->length, new->length},
                                 .edits = edits};
    skip_common_start(&finder);
    skip_common_end(&finder);
    uint64_t deadline = thread_cpu_time() + CPU_TIME_MAX;
    while (has_lines_on_both_sides(&finder.rest)) {
        if (edits->count >= EDITS_MAX || thread_cpu_time() > deadline)
            break;
        if (compare_next_window(&finder, err) < 0)
            return -1;
        skip_common_start(&finder);
    }
    if (!same_position(finder.rest.start, finder.rest.end))
        add_edit(&finder, finder.rest);
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
