/* Reads a TLS ClientHello (RFC 8446, 6066) or the head of an HTTP/1 request. Pure functions. */
#include "net/hello.h"

#include <strings.h>

enum { TLS_HANDSHAKE = 22, TLS_CLIENT_HELLO = 1, RECORD_HEADER = 5, EXTENSION_SERVER_NAME = 0 };

struct span {
    const uint8_t *data;
    size_t size;
};

struct inspection {
    const char *expected;
    char *other;
};

static enum hello compare(const struct inspection *inspection, const void *name, size_t length)
{
    if (!name_normalize(name, length, inspection->other))
        *inspection->other = '\0';
    return equal(inspection->other, inspection->expected) ? HELLO_FINE : HELLO_FOREIGN;
}

static bool take(struct span *from, size_t size, struct span *taken)
{
    if (size > from->size)
        return false;
    *taken = (struct span){from->data, size};
    *from = (struct span){from->data + size, from->size - size};
    return true;
}

/* Takes a field that starts with its own length, written in `width` bytes. */
static bool take_sized(struct span *from, size_t width, struct span *taken)
{
    struct span prefix;
    size_t size = 0;
    if (!take(from, width, &prefix))
        return false;
    for (size_t i = 0; i < width; i++)
        size = size << 8 | prefix.data[i];
    return take(from, size, taken);
}

static enum hello inspect_server_names(const struct inspection *inspection, struct span extension)
{
    struct span list, type, name;
    if (!take_sized(&extension, 2, &list))
        return HELLO_FOREIGN;
    while (list.size)
        if (!take(&list, 1, &type) || !take_sized(&list, 2, &name) ||
            compare(inspection, name.data, name.size) != HELLO_FINE)
            return HELLO_FOREIGN;
    return HELLO_FINE;
}

static enum hello inspect_client_hello(const struct inspection *inspection, struct span hello)
{
    struct span skipped, extensions = {0}, type, body;
    /* The version and the random, the session id, the cipher suites, the compression methods. */
    if (!take(&hello, 34, &skipped) || !take_sized(&hello, 1, &skipped) ||
        !take_sized(&hello, 2, &skipped) || !take_sized(&hello, 1, &skipped) ||
        (hello.size && !take_sized(&hello, 2, &extensions)))
        return HELLO_FOREIGN;
    while (extensions.size)
        if (!take(&extensions, 2, &type) || !take_sized(&extensions, 2, &body) ||
            ((type.data[0] << 8 | type.data[1]) == EXTENSION_SERVER_NAME &&
             inspect_server_names(inspection, body) != HELLO_FINE))
            return HELLO_FOREIGN;
    return HELLO_FINE;
}

/* A hello may be cut into any number of records. */
static enum hello inspect_tls(const struct inspection *inspection, struct span stream)
{
    uint8_t joined[HELLO_MAX];
    size_t used = 0;
    for (struct span header, record;
         take(&stream, RECORD_HEADER - 2, &header) && take_sized(&stream, 2, &record);) {
        if (header.data[0] != TLS_HANDSHAKE)
            return HELLO_FOREIGN;
        memcpy(joined + used, record.data, record.size);
        used += record.size;
        struct span message = {joined, used}, type, hello;
        if (take(&message, 1, &type) && take_sized(&message, 3, &hello))
            return type.data[0] == TLS_CLIENT_HELLO ? inspect_client_hello(inspection, hello)
                                                    : HELLO_FOREIGN;
    }
    return HELLO_INCOMPLETE;
}

/* "name" or "name:port", between blanks. */
static enum hello compare_authority(const struct inspection *inspection, const char *text,
                                    size_t length)
{
    for (; length && (*text == ' ' || *text == '\t'); length--)
        text++;
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        length--;
    size_t digits = 0;
    while (digits < length && text[length - 1 - digits] >= '0' && text[length - 1 - digits] <= '9')
        digits++;
    bool port = digits < length && text[length - 1 - digits] == ':';
    return compare(inspection, text, port ? length - digits - 1 : length);
}

/* A target may name a host too: "GET http://name/" and "CONNECT name:443". */
static enum hello inspect_target(const struct inspection *inspection, const char *line,
                                 size_t length)
{
    const char *end = line + length, *target = memchr(line, ' ', length);
    while (target < end && *target == ' ')
        target++;
    if (target == end || *target == '/' || *target == '*')
        return HELLO_FINE;
    const char *scheme = memmem(target, (size_t)(end - target), "://", 3);
    const char *start = scheme ? scheme + 3 : target, *stop = start;
    while (stop < end && *stop != '/' && *stop != ' ' && *stop != '?')
        stop++;
    return compare_authority(inspection, start, (size_t)(stop - start));
}

static bool may_become_request(const char *text, size_t size)
{
    static const char *const methods[] = {"GET ",     "HEAD ",    "POST ",  "PUT ",  "DELETE ",
                                          "CONNECT ", "OPTIONS ", "TRACE ", "PATCH "};
    for (size_t i = 0; i < COUNT(methods); i++)
        if (memcmp(text, methods[i], smaller(size, strlen(methods[i]))) == 0)
            return true;
    return false;
}

static enum hello inspect_http(const struct inspection *inspection, const char *text, size_t size)
{
    const char *end = text + size, *line = text;
    while (line < end && (*line == '\r' || *line == '\n'))
        line++;
    if (line == end)
        return HELLO_INCOMPLETE;
    for (bool first = true;; first = false) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        if (!newline)
            return !first || may_become_request(line, (size_t)(end - line)) ? HELLO_INCOMPLETE
                                                                            : HELLO_FINE;
        size_t length = (size_t)(newline - line) - (newline > line && newline[-1] == '\r');
        if (first ? !memmem(line, length, " HTTP/1", 7) : length == 0)
            return HELLO_FINE;
        if (first && inspect_target(inspection, line, length) != HELLO_FINE)
            return HELLO_FOREIGN;
        if (!first && length >= 5 && strncasecmp(line, "host:", 5) == 0 &&
            compare_authority(inspection, line + 5, length - 5) != HELLO_FINE)
            return HELLO_FOREIGN;
        line = newline + 1;
    }
}

enum hello hello_inspect(const uint8_t *data, size_t size, const char *expected,
                         char other[HOST_NAME_SIZE])
{
    struct inspection inspection = {expected, other};
    *other = '\0';
    size = smaller(size, HELLO_MAX);
    if (size == 0)
        return HELLO_INCOMPLETE;
    bool tls = data[0] == TLS_HANDSHAKE && (size == 1 || data[1] == 3);
    enum hello verdict = tls ? inspect_tls(&inspection, (struct span){data, size})
                             : inspect_http(&inspection, (const char *)data, size);
    if (verdict == HELLO_INCOMPLETE && size == HELLO_MAX)
        verdict = HELLO_FOREIGN;
    if (equal(other, expected))
        *other = '\0';
    return verdict;
}
