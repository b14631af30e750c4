/*
 * Compares what remains of two configuration files without their harmless settings.
 *
 * This is no parser of git's whole syntax, and libgit2's would open the files that a command names
 * in an include. Only a line in the plain form that git itself writes can be harmless.
 */
#include "common/protect/git_settings.h"

#include "common/data/data.h"

#include <regex.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Git takes some controls for blanks, and a backslash joins two lines. */
static bool has_plain_lines(const struct buf *text)
{
    for (size_t i = 0; i < text->length; i++) {
        unsigned char byte = (unsigned char)text->data[i];
        bool is_blank = byte == '\n' || byte == '\t';
        if (byte < ' ' && !is_blank)
            return false;
    }
    return !strstr(buf_text(text), "\\\n");
}

/* "name" for the line `[name]`, "name.*" for `[name "subsection"]`, and otherwise NULL. */
static const char *section_of(struct arena *arena, const char *line)
{
    int length = (int)strspn(line + 1, LETTERS);
    const char *rest = line + 1 + length;
    if (equal(rest, "]"))
        return arena_printf(arena, "%.*s", length, line + 1);
    const char *subsection = after(rest, " \"");
    if (subsection && equal(subsection + strcspn(subsection, "\"\\"), "\"]"))
        return arena_printf(arena, "%.*s.*", length, line + 1);
    return NULL;
}

static bool matches_whole(struct arena *arena, const char *pattern, const char *value)
{
    regex_t compiled;
    if (regcomp(&compiled, arena_printf(arena, "^(%s)$", pattern), REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, value, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static bool is_harmless(const char *section, const char *line)
{
    cleanup_arena struct arena arena = {0};
    int length = (int)strspn(line, LETTERS);
    const char *value = after(line + length, " = ");
    if (!value || strpbrk(value, "\"\\#;"))
        return false;
    const char *key = arena_printf(&arena, "%s.%.*s ", section, length, line);
    each_line (rule, &arena, data_git_settings)
        if (strncasecmp(rule, key, strlen(key)) == 0)
            return matches_whole(&arena, rule + strlen(key), value) && !arena.failed;
    return false;
}

/* Lists each line that is not harmless, after the header that it stands under. */
static strings other_lines(struct arena *arena, const struct buf *text)
{
    strings others = {0};
    strings lines = strings_split(arena, buf_text(text), '\n');
    const char *header = "";
    const char *section = NULL;
    each (whole, lines) {
        const char *line = *whole + strspn(*whole, " \t");
        if (*line == '[') {
            header = line;
            section = section_of(arena, line);
            if (section)
                continue;
        }
        if (!*line || (section && is_harmless(section, line)))
            continue;
        *vec_push(arena, &others) = header;
        *vec_push(arena, &others) = line;
    }
    return others;
}

bool git_settings_change_is_harmless(const struct buf *before, const struct buf *now)
{
    cleanup_arena struct arena arena = {0};
    if (!has_plain_lines(before) || !has_plain_lines(now))
        return false;
    strings old = other_lines(&arena, before);
    strings new = other_lines(&arena, now);
    if (arena.failed || old.count != new.count)
        return false;
    for (size_t i = 0; i < old.count; i++)
        if (!equal(old.items[i], new.items[i]))
            return false;
    return true;
}
