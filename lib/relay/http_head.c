/*
 * Finds every host that the head of an HTTP/1 request names. Pure functions.
 *
 * Servers differ in what they take for a blank, a version or the end of a line. A head that two of
 * them could read differently is refused.
 */
#include "relay/http_head.h"

#include <ctype.h>
#include <strings.h>

struct slice {
    const uint8_t *start, *end;
};

static size_t length_of(struct slice span)
{
    return (size_t)(span.end - span.start);
}

/* Beyond C's blanks, these are the ones at which Python's servers split a request line. */
static bool is_blank(uint8_t byte)
{
    static const char blanks[] = " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0";
    return memchr(blanks, byte, sizeof blanks - 1) != NULL;
}

static bool is_control(uint8_t byte)
{
    return byte < ' ';
}

/* The relay never sets a locale, so the classes of <ctype.h> are ASCII's. */
static bool is_letter(uint8_t byte)
{
    return isalpha(byte);
}

static bool is_in_method(uint8_t byte)
{
    if (isupper(byte))
        return true;
    return byte == '-' || byte == '_';
}

static bool is_in_word(uint8_t byte)
{
    return !is_blank(byte);
}

static bool is_in_authority(uint8_t byte)
{
    return byte != '/' && byte != '?';
}

static bool is_padding(uint8_t byte)
{
    return is_blank(byte) || is_control(byte);
}

static bool is_in_text_word(uint8_t byte)
{
    return !is_padding(byte);
}

/* Removes the bytes of one class from the front of `from`, and returns them. */
static struct slice take_while(struct slice *from, bool (*belongs)(uint8_t))
{
    const uint8_t *start = from->start;
    while (from->start < from->end && belongs(*from->start))
        from->start++;
    return (struct slice){start, from->start};
}

static bool take_prefix(struct slice *from, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length_of(*from) < length)
        return false;
    if (strncasecmp((const char *)from->start, prefix, length) != 0)
        return false;
    from->start += length;
    return true;
}

/* Without a newline, it returns false and `line` is all that there is. */
static bool take_line(struct slice *from, struct slice *line)
{
    const uint8_t *newline = memchr(from->start, '\n', length_of(*from));
    *line = *from;
    if (!newline)
        return false;
    line->end = newline;
    if (length_of(*line) && newline[-1] == '\r')
        line->end--;
    from->start = newline + 1;
    return true;
}

static bool take_scheme(struct slice *target)
{
    struct slice rest = *target;
    struct slice scheme = take_while(&rest, is_letter);
    if (!length_of(scheme))
        return false;
    if (!take_prefix(&rest, "://"))
        return false;
    *target = rest;
    return true;
}

static struct slice target_of(struct slice line)
{
    take_while(&line, is_in_word);
    take_while(&line, is_blank);
    return take_while(&line, is_in_word);
}

static bool is_path(struct slice target)
{
    return take_prefix(&target, "/") || take_prefix(&target, "*");
}

size_t http_version_match(size_t matched, uint8_t byte)
{
    static const uint8_t version[HTTP_VERSION_FOUND + 1] = " http/";
    if (is_blank(byte))
        return 1;
    if (matched < HTTP_VERSION_FOUND && tolower(byte) == version[matched])
        return matched + 1;
    return 0;
}

static bool has_version(struct slice line)
{
    size_t matched = 0;
    for (const uint8_t *byte = line.start; byte < line.end; byte++) {
        matched = http_version_match(matched, *byte);
        if (matched == HTTP_VERSION_FOUND)
            return true;
    }
    return false;
}

/* Some servers need no version after "GET /", and read headers all the same. */
static bool has_method_and_target(struct slice line)
{
    struct slice target = target_of(line);
    take_while(&line, is_in_method);
    if (!length_of(take_while(&line, is_blank)))
        return false;
    return is_path(target) || take_scheme(&target);
}

/* No method holds a control character, but the first bytes of most binary protocols do. */
static bool is_binary(struct slice line)
{
    take_while(&line, is_in_text_word);
    return length_of(line) && !is_blank(*line.start);
}

/* Some servers end a line at a carriage return alone, and others do not. */
static bool has_carriage_return(struct slice line)
{
    return memchr(line.start, '\r', length_of(line)) != NULL;
}

static struct slice trimmed(struct slice text)
{
    take_while(&text, is_blank);
    while (length_of(text) && is_blank(text.end[-1]))
        text.end--;
    return text;
}

static struct slice without_port(struct slice authority)
{
    const uint8_t *colon = memrchr(authority.start, ':', length_of(authority));
    if (!colon)
        return authority;
    for (const uint8_t *byte = colon + 1; byte < authority.end; byte++)
        if (!isdigit(*byte))
            return authority;
    return (struct slice){authority.start, colon};
}

/* `authority` is "name" or "name:port", between blanks. Only another valid name stays in `other`.
 */
static bool names_expected(struct slice authority, const char *expected, char other[HOST_NAME_SIZE])
{
    struct slice host = without_port(trimmed(authority));
    if (!name_normalize((const char *)host.start, length_of(host), other)) {
        *other = '\0';
        return false;
    }
    if (!equal(other, expected))
        return false;
    *other = '\0';
    return true;
}

/* A target may name a host too: "GET http://name/" and "CONNECT name:443". */
static bool target_is_fine(struct slice target, const char *expected, char other[HOST_NAME_SIZE])
{
    if (is_path(target))
        return true;
    take_scheme(&target);
    return names_expected(take_while(&target, is_in_authority), expected, other);
}

/* Leaves the value in `line` if it is a Host header. */
static bool take_host_name(struct slice *line)
{
    take_while(line, is_padding);
    if (!take_prefix(line, "host"))
        return false;
    take_while(line, is_padding);
    return take_prefix(line, ":");
}

static enum hello inspect_headers(struct slice rest, const char *expected,
                                  char other[HOST_NAME_SIZE])
{
    bool after_host = false;
    struct slice line;
    while (take_line(&rest, &line)) {
        if (!length_of(line))
            return HELLO_FINE;
        /* Some servers join a line that starts with a blank to the Host header before it. */
        if (after_host && is_blank(*line.start))
            return HELLO_OTHER_HOST;
        if (has_carriage_return(line))
            return HELLO_OTHER_HOST;
        after_host = take_host_name(&line);
        if (after_host && !names_expected(line, expected, other))
            return HELLO_OTHER_HOST;
    }
    return HELLO_INCOMPLETE;
}

enum hello http_head_inspect(const uint8_t *data, size_t size, const char *expected,
                             char other[HOST_NAME_SIZE])
{
    struct slice rest = {data, data + size};
    struct slice line;
    take_while(&rest, is_blank);
    bool whole = take_line(&rest, &line);
    if (is_binary(line))
        return HELLO_FINE;
    bool versioned = has_version(line);
    bool is_request = versioned || has_method_and_target(line);
    if (!whole)
        return is_request ? HELLO_INCOMPLETE : HELLO_UNDECIDED;
    if (!is_request)
        return HELLO_FINE;
    if (has_carriage_return(line))
        return HELLO_OTHER_HOST;
    if (!target_is_fine(target_of(line), expected, other))
        return HELLO_OTHER_HOST;
    /* In HTTP/0.9 this line is the whole request, and the client now waits. */
    if (!versioned && !length_of(rest))
        return HELLO_UNDECIDED;
    return inspect_headers(rest, expected, other);
}

bool http_head_has_begun(const uint8_t *data, size_t size)
{
    struct slice rest = {data, data + size};
    take_while(&rest, is_blank);
    if (!length_of(rest) || has_method_and_target(rest))
        return true;
    take_while(&rest, is_in_method);
    struct slice gap = take_while(&rest, is_blank);
    return length_of(gap) && !length_of(rest);
}
