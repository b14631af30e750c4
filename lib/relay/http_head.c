/*
 * Finds every host that the head of an HTTP/1 request names. Pure functions.
 *
 * Servers differ in what they take for a blank, a version or the end of a line. A head that two of
 * them could read differently is refused.
 */
#include "relay/http_head.h"

#include <strings.h>

struct span {
    const uint8_t *start, *end;
};

static size_t length_of(struct span span)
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

static uint8_t lower(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? (uint8_t)(byte | 0x20) : byte;
}

static bool is_letter(uint8_t byte)
{
    return lower(byte) >= 'a' && lower(byte) <= 'z';
}

static bool is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_in_method(uint8_t byte)
{
    bool capital = byte >= 'A' && byte <= 'Z';
    return capital || byte == '-' || byte == '_';
}

static bool is_in_word(uint8_t byte)
{
    return !is_blank(byte);
}

static bool is_in_text_word(uint8_t byte)
{
    return !is_blank(byte) && !is_control(byte);
}

static bool is_in_authority(uint8_t byte)
{
    return byte != '/' && byte != '?';
}

static bool is_padding(uint8_t byte)
{
    return is_blank(byte) || is_control(byte);
}

/* Removes the bytes of one class from the front of `from`, and returns them. */
static struct span take_while(struct span *from, bool (*belongs)(uint8_t))
{
    const uint8_t *start = from->start;
    while (from->start < from->end && belongs(*from->start))
        from->start++;
    return (struct span){start, from->start};
}

static bool take_prefix(struct span *from, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length_of(*from) < length || strncasecmp((const char *)from->start, prefix, length) != 0)
        return false;
    from->start += length;
    return true;
}

/* Without a newline, it returns false and `line` is all that there is. */
static bool take_line(struct span *from, struct span *line)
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

static bool take_scheme(struct span *target)
{
    struct span rest = *target;
    if (!length_of(take_while(&rest, is_letter)) || !take_prefix(&rest, "://"))
        return false;
    *target = rest;
    return true;
}

static struct span target_of(struct span line)
{
    take_while(&line, is_in_word);
    take_while(&line, is_blank);
    return take_while(&line, is_in_word);
}

static bool is_path(struct span target)
{
    return take_prefix(&target, "/") || take_prefix(&target, "*");
}

size_t http_version_match(size_t matched, uint8_t byte)
{
    static const uint8_t version[HTTP_VERSION_FOUND + 1] = " http/";
    if (is_blank(byte))
        return 1;
    if (matched < HTTP_VERSION_FOUND && lower(byte) == version[matched])
        return matched + 1;
    return 0;
}

static bool has_version(struct span line)
{
    size_t matched = 0;
    for (; line.start < line.end && matched != HTTP_VERSION_FOUND; line.start++)
        matched = http_version_match(matched, *line.start);
    return matched == HTTP_VERSION_FOUND;
}

/* Some servers need no version after "GET /", and read headers all the same. */
static bool has_method_and_target(struct span line)
{
    struct span target = target_of(line);
    take_while(&line, is_in_method);
    if (!length_of(take_while(&line, is_blank)))
        return false;
    return is_path(target) || take_scheme(&target);
}

/* No method holds a control character, but the first bytes of most binary protocols do. */
static bool is_binary(struct span line)
{
    take_while(&line, is_in_text_word);
    return length_of(line) && !is_blank(*line.start);
}

/* Some servers end a line at a carriage return alone, and others do not. */
static bool has_carriage_return(struct span line)
{
    return memchr(line.start, '\r', length_of(line)) != NULL;
}

/* "name" or "name:port", between blanks. */
static bool names(struct span authority, const char *expected, char other[HOST_NAME_SIZE])
{
    take_while(&authority, is_blank);
    while (length_of(authority) && is_blank(authority.end[-1]))
        authority.end--;
    const uint8_t *port = authority.end;
    while (port > authority.start && is_digit(port[-1]))
        port--;
    if (port > authority.start && port[-1] == ':')
        authority.end = port - 1;
    bool valid = name_normalize((const char *)authority.start, length_of(authority), other);
    if (valid && equal(other, expected)) {
        *other = '\0';
        return true;
    }
    if (!valid)
        *other = '\0';
    return false;
}

/* A target may name a host too: "GET http://name/" and "CONNECT name:443". */
static bool target_is_fine(struct span target, const char *expected, char other[HOST_NAME_SIZE])
{
    if (is_path(target))
        return true;
    take_scheme(&target);
    return names(take_while(&target, is_in_authority), expected, other);
}

/* Leaves the value in `line` if it is a Host header. */
static bool take_host_name(struct span *line)
{
    take_while(line, is_padding);
    if (!take_prefix(line, "host"))
        return false;
    take_while(line, is_padding);
    return take_prefix(line, ":");
}

static enum hello inspect_headers(struct span rest, const char *expected,
                                  char other[HOST_NAME_SIZE])
{
    bool after_host = false;
    for (struct span line; take_line(&rest, &line);) {
        if (!length_of(line))
            return HELLO_FINE;
        bool continues_host = after_host && is_blank(*line.start);
        if (continues_host || has_carriage_return(line))
            return HELLO_OTHER_HOST;
        after_host = take_host_name(&line);
        if (after_host && !names(line, expected, other))
            return HELLO_OTHER_HOST;
    }
    return HELLO_INCOMPLETE;
}

enum hello http_head_inspect(const uint8_t *data, size_t size, const char *expected,
                             char other[HOST_NAME_SIZE])
{
    struct span rest = {data, data + size};
    struct span line;
    take_while(&rest, is_blank);
    bool whole = take_line(&rest, &line);
    if (is_binary(line))
        return HELLO_FINE;
    bool versioned = has_version(line);
    if (!versioned && !has_method_and_target(line))
        return whole ? HELLO_FINE : HELLO_UNDECIDED;
    if (!whole)
        return HELLO_INCOMPLETE;
    if (has_carriage_return(line) || !target_is_fine(target_of(line), expected, other))
        return HELLO_OTHER_HOST;
    /* In HTTP/0.9 this line is the whole request, and the client now waits. */
    if (!versioned && !length_of(rest))
        return HELLO_UNDECIDED;
    return inspect_headers(rest, expected, other);
}

bool http_head_has_begun(const uint8_t *data, size_t size)
{
    struct span rest = {data, data + size};
    take_while(&rest, is_blank);
    if (!length_of(rest) || has_method_and_target(rest))
        return true;
    take_while(&rest, is_in_method);
    struct span gap = take_while(&rest, is_blank);
    return length_of(gap) && !length_of(rest);
}
