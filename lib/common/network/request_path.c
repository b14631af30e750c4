/* Refuses the paths that servers normalise differently, and matches the rest as they are spelt. */
#include "common/network/request_path.h"

#include "common/base/text.h"

#include <ctype.h>

static bool is_visible_ascii(const char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

/* The byte that "%XX" stands for, or -1. */
static int escaped_byte(const char *text)
{
    if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return -1;
    return (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
}

/* Fails for an escape that a second reading would take for syntax. */
static bool decode_path(const char *target, bool takes_encoded_slash, struct buf *path)
{
    size_t segment = 0; /* Where the present one starts in `path`. */
    for (const char *at = target; *at && *at != '?'; at++) {
        char byte = *at;
        if (*at == '%') {
            int decoded = escaped_byte(at);
            if (decoded < ' ' || decoded == 0x7f || strchr("%?#", decoded))
                return false;
            if (decoded == '/' && !takes_encoded_slash && buf_text(path)[segment] != '@')
                return false;
            byte = (char)decoded;
            at += 2;
        }
        buf_add(path, &byte, 1);
        if (path->failed)
            return false;
        if (byte == '/')
            segment = path->length;
    }
    return true;
}

/* Some servers drop blanks and dots at the end of a name, and then find ".." or nothing. */
static bool has_empty_or_dot_segment(const char *path)
{
    for (const char *slash = strchr(path, '/'); slash && slash[1]; slash = strchr(slash + 1, '/'))
        if (strspn(slash + 1, ". ") == strcspn(slash + 1, "/"))
            return true;
    return false;
}

bool request_path_is_plain(const char *target, bool takes_encoded_slash)
{
    cleanup_buf struct buf path = {0};
    if (*target != '/' || !is_visible_ascii(target) || strchr(target, '#'))
        return false;
    if (!decode_path(target, takes_encoded_slash, &path))
        return false;
    if (strpbrk(path.data, ";\\") || !utf8_valid(path.data, path.length))
        return false;
    return !has_empty_or_dot_segment(path.data);
}

/* Only the last star is ever tried again, so the time is at most the product of the lengths. */
bool pattern_matches(const char *pattern, const char *text)
{
    const char *star = NULL;
    const char *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}
