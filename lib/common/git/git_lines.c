/* Splits git's configuration into lines, and looks a line up in the list of harmless settings. */
#include "common/git/git_lines.h"

#include "common/data/data.h"

#include <ctype.h>
#include <regex.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
#define BLANKS " \t"
enum { LINES_MAX = 65536 };

static bool is_plain(const struct field *text)
{
    for (size_t i = 0; i < text->size; i++) {
        unsigned char byte = (unsigned char)text->data[i];
        bool is_blank = byte == '\n' || byte == '\t';
        if (byte < ' ' && !is_blank)
            return false;
    }
    /* A line that is added after such an end would continue it. */
    return !ends_with(text->data, "\\") && !ends_with(text->data, "\\\n");
}

/* "name" for the line `[name]`, "name.*" for `[name "subsection"]`, and otherwise NULL. */
static const char *section_of(struct arena *arena, const char *line)
{
    int length = (int)strspn(line + 1, NAME_CHARACTERS);
    const char *rest = line + 1 + length;
    if (equal(rest, "]"))
        return arena_printf(arena, "%.*s", length, line + 1);
    const char *subsection = after(rest, " \"");
    if (subsection && equal(subsection + strcspn(subsection, "\"\\\n"), "\"]"))
        return arena_printf(arena, "%.*s.*", length, line + 1);
    return NULL;
}

/*
 * The length of the line at `start`, with those that a backslash joins to it. Git does not join
 * after a comment, so *hides_header says whether one of them could start a section.
 */
static size_t measure_line(const char *start, bool *hides_header)
{
    size_t length = strcspn(start, "\n");
    while (length && start[length - 1] == '\\' && start[length]) {
        const char *next = start + length + 1;
        if (next[strspn(next, BLANKS)] == '[')
            *hides_header = true;
        length += 1 + strcspn(next, "\n");
    }
    return length;
}

bool git_lines_split(struct arena *arena, const struct field *text, git_lines *lines)
{
    struct git_line line = {.header = ""};
    if (!is_plain(text))
        return false;
    for (const char *at = text->data; *at && lines->count <= LINES_MAX;) {
        bool hides_header = false;
        size_t length = measure_line(at, &hides_header);
        line.whole = arena_slice(arena, at, length);
        line.text = line.whole + strspn(line.whole, BLANKS);
        if (*line.text == '[' || hides_header) {
            line.header = line.text;
            line.section = hides_header ? NULL : section_of(arena, line.text);
        }
        *vec_push(arena, lines) = line;
        at += length;
        if (*at)
            at++;
    }
    return !arena->failed && lines->count <= LINES_MAX;
}

/* The key of a line "name = value" in lower case, or NULL if the line is not as plain as that. */
static const char *key_of(struct arena *arena, const struct git_line *line, const char **value)
{
    int length = (int)strspn(line->text, NAME_CHARACTERS);
    *value = after(line->text + length, " = ");
    if (!line->section || !*value || strpbrk(*value, "\"\\#;"))
        return NULL;
    char *key = (char *)arena_printf(arena, "%s.%.*s", line->section, length, line->text);
    if (arena->failed)
        return NULL;
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

/* The expression that the list has for a key, or NULL. */
static const char *listed_values(struct arena *arena, const char *key)
{
    each_line (rule, arena, data_git_settings) {
        const char *rest = after(rule, key);
        if (rest && *rest == ' ')
            return rest + 1;
    }
    return NULL;
}

static bool matches_whole(struct arena *arena, const char *pattern, const char *value)
{
    regex_t compiled;
    const char *anchored = arena_printf(arena, "^(%s)$", pattern);
    if (arena->failed || regcomp(&compiled, anchored, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, value, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

bool git_line_may_be_added(const struct git_line *line, const struct settings_rules *rules)
{
    cleanup_arena struct arena arena = {0};
    const char *value;
    const char *key = key_of(&arena, line, &value);
    if (!key)
        return false;
    if (rules && rules->allows && rules->allows(rules->context, key, value))
        return true;
    const char *pattern = listed_values(&arena, key);
    return pattern && matches_whole(&arena, pattern, value);
}

bool git_line_may_be_removed(const struct git_line *line)
{
    cleanup_arena struct arena arena = {0};
    const char *value;
    const char *key = key_of(&arena, line, &value);
    if (!key)
        return false;
    return equal(key, "core.worktree") || listed_values(&arena, key);
}
