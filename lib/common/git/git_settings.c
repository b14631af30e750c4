/* Finds the settings that a new version of git's configuration adds and removes. */
#include "common/git/git_settings.h"

#include "common/git/git_lines.h"

/* With more lines than this between a text's first change and its last, it is not compared. */
enum { CHANGED_SPAN_MAX = 4096 };

struct settings_change {
    git_lines removed, added;
    bool reorders; /* A line that stays has moved past another. */
};

static git_lines without_idle(struct arena *arena, const git_lines *lines)
{
    git_lines kept = {0};
    each (line, *lines)
        if (!git_line_is_idle(line))
            *vec_push(arena, &kept) = *line;
    return kept;
}

static void drop_common_ends(git_lines *a, git_lines *b)
{
    while (a->count && b->count && git_lines_equal(a->items, b->items)) {
        *a = (git_lines){a->items + 1, a->count - 1};
        *b = (git_lines){b->items + 1, b->count - 1};
    }
    while (a->count && b->count &&
           git_lines_equal(&a->items[a->count - 1], &b->items[b->count - 1])) {
        a->count--;
        b->count--;
    }
}

/* A line that has been matched or removed keeps its place in the list, without a text. */
static struct git_line *find_line(const git_lines *lines, const struct git_line *wanted)
{
    each (line, *lines)
        if (line->whole && git_lines_equal(line, wanted))
            return line;
    return NULL;
}

static bool find_change(struct arena *arena, const struct field *before, const struct field *after,
                        struct settings_change *change)
{
    git_lines old = {0};
    git_lines new = {0};
    const struct git_line *previous = NULL;
    if (!git_lines_split(arena, before, &old) || !git_lines_split(arena, after, &new))
        return false;
    old = without_idle(arena, &old);
    new = without_idle(arena, &new);
    drop_common_ends(&old, &new);
    if (old.count > CHANGED_SPAN_MAX || new.count > CHANGED_SPAN_MAX)
        return false;
    each (line, new) {
        struct git_line *same = find_line(&old, line);
        if (!same) {
            *vec_push(arena, &change->added) = *line;
            continue;
        }
        if (previous && same < previous)
            change->reorders = true;
        previous = same;
        same->whole = NULL;
    }
    each (line, old)
        if (line->whole)
            *vec_push(arena, &change->removed) = *line;
    return !arena->failed;
}

bool git_settings_change_is_harmless(const struct field *before, const struct field *now,
                                     const struct settings_rules *rules)
{
    cleanup_arena struct arena arena = {0};
    struct settings_change change = {0};
    if (!find_change(&arena, before, now, &change) || change.reorders)
        return false;
    each (line, change.removed)
        if (!git_line_may_be_removed(line))
            return false;
    each (line, change.added)
        if (!git_line_may_be_added(line, rules))
            return false;
    return true;
}

/* As git does, it drops a section together with its last setting. */
static void remove_setting(const git_lines *lines, const struct git_line *setting)
{
    struct git_line *found = find_line(lines, setting);
    struct git_line *header = NULL;
    if (!found)
        return;
    found->whole = NULL;
    each (line, *lines) {
        /* The lines of one section share the very string of their header. */
        if (line->header != found->header || !line->whole)
            continue;
        if (!git_line_is_idle(line))
            return;
        if (git_line_is_header(line))
            header = line;
    }
    if (header)
        header->whole = NULL;
}

/* As git does, it adds the line at the end of the last section with its header. */
static void add_setting(struct arena *arena, git_lines *lines, struct git_line setting)
{
    const char *header = setting.header;
    size_t place = 0;
    if (find_line(lines, &setting))
        return;
    for (size_t i = 0; i < lines->count; i++)
        if (equal(lines->items[i].header, header))
            place = i + 1;
    if (!place) {
        *vec_push(arena, lines) = (struct git_line){header, header, header, setting.section};
        place = lines->count;
    }
    (void)vec_push(arena, lines);
    if (arena->failed)
        return;
    struct git_line *slot = &lines->items[place];
    memmove(slot + 1, slot, (lines->count - 1 - place) * sizeof *slot);
    setting.header = slot[-1].header;
    *slot = setting;
}

static const char *join_lines(struct arena *arena, const git_lines *lines)
{
    cleanup_buf struct buf text = {0};
    each (line, *lines)
        if (line->whole)
            buf_printf(&text, "%s\n", line->whole);
    const char *joined = arena_copy(arena, buf_text(&text));
    if (text.failed || arena->failed)
        return NULL;
    return joined;
}

static bool has_only_plain_headers(const git_lines *lines)
{
    each (line, *lines)
        if (!line->section)
            return false;
    return true;
}

const char *git_settings_merge(struct arena *arena, const struct settings_merge *merge)
{
    const struct settings_rules *rules = merge->only_harmless;
    struct settings_change change = {0};
    git_lines lines = {0};
    if (!find_change(arena, &merge->before, &merge->after, &change))
        return NULL;
    if (!git_lines_split(arena, &merge->target, &lines))
        return NULL;
    bool can_be_placed =
        has_only_plain_headers(&change.removed) && has_only_plain_headers(&change.added);
    if (!rules && !can_be_placed)
        return NULL;
    each (line, change.added)
        if (!rules || git_line_may_be_added(line, rules))
            add_setting(arena, &lines, *line);
    each (line, change.removed)
        if (!rules || git_line_may_be_removed(line))
            remove_setting(&lines, line);
    return join_lines(arena, &lines);
}
