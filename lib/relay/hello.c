/* Judges the first bytes of a connection, and reads a TLS ClientHello (RFC 8446, 6066). */
#include "relay/hello.h"

#include "relay/http_head.h"

enum { TLS_FIRST_RECORD_TYPE = 20, TLS_HANDSHAKE = 22, TLS_LAST_RECORD_TYPE = 23 };
enum { TLS_CLIENT_HELLO = 1, RECORD_HEADER = 5, EXTENSION_SERVER_NAME = 0 };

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
    return equal(inspection->other, inspection->expected) ? HELLO_FINE : HELLO_OTHER_HOST;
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
        return HELLO_OTHER_HOST;
    while (list.size)
        if (!take(&list, 1, &type) || !take_sized(&list, 2, &name) ||
            compare(inspection, name.data, name.size) != HELLO_FINE)
            return HELLO_OTHER_HOST;
    return HELLO_FINE;
}

static enum hello inspect_client_hello(const struct inspection *inspection, struct span hello)
{
    struct span skipped, extensions = {0}, type, body;
    /* The version and the random, the session id, the cipher suites, the compression methods. */
    if (!take(&hello, 34, &skipped) || !take_sized(&hello, 1, &skipped) ||
        !take_sized(&hello, 2, &skipped) || !take_sized(&hello, 1, &skipped) ||
        (hello.size && !take_sized(&hello, 2, &extensions)))
        return HELLO_OTHER_HOST;
    while (extensions.size)
        if (!take(&extensions, 2, &type) || !take_sized(&extensions, 2, &body) ||
            ((type.data[0] << 8 | type.data[1]) == EXTENSION_SERVER_NAME &&
             inspect_server_names(inspection, body) != HELLO_FINE))
            return HELLO_OTHER_HOST;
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
            return HELLO_OTHER_HOST;
        memcpy(joined + used, record.data, record.size);
        used += record.size;
        struct span message = {joined, used}, type, hello;
        if (take(&message, 1, &type) && take_sized(&message, 3, &hello))
            return type.data[0] == TLS_CLIENT_HELLO ? inspect_client_hello(inspection, hello)
                                                    : HELLO_OTHER_HOST;
    }
    return HELLO_INCOMPLETE;
}

/*
 * Servers skip some records before a hello, and some take a hello in a record of any low version.
 * It is true also while there are too few bytes to tell.
 */
static bool may_be_tls(const uint8_t *data, size_t size)
{
    if (data[0] < TLS_FIRST_RECORD_TYPE || data[0] > TLS_LAST_RECORD_TYPE)
        return false;
    if (size == 1 || data[1] == 3)
        return true;
    if (data[0] != TLS_HANDSHAKE || data[1] >= 16)
        return false;
    return size <= RECORD_HEADER || data[RECORD_HEADER] == TLS_CLIENT_HELLO;
}

enum hello hello_inspect(const uint8_t *data, size_t size, const char *expected,
                         char other[HOST_NAME_SIZE])
{
    struct inspection inspection = {expected, other};
    *other = '\0';
    size = smaller(size, HELLO_MAX);
    if (size == 0)
        return HELLO_INCOMPLETE;
    enum hello verdict;
    if (!may_be_tls(data, size))
        verdict = http_head_inspect(data, size, expected, other);
    else if (size <= RECORD_HEADER)
        verdict = HELLO_INCOMPLETE;
    else
        verdict = inspect_tls(&inspection, (struct span){data, size});
    if (equal(other, expected))
        *other = '\0';
    if (size < HELLO_MAX)
        return verdict;
    if (verdict == HELLO_UNDECIDED && http_head_has_begun(data, size))
        return HELLO_OTHER_HOST;
    return verdict == HELLO_INCOMPLETE ? HELLO_OTHER_HOST : verdict;
}

/* A first line longer than HELLO_MAX is another protocol's, unless it turns out to be a request. */
static enum hello judge_long_line(const struct hello_stream *stream, const uint8_t *data,
                                  size_t size)
{
    size_t matched = stream->matched;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n' && stream->passed.length + i >= HELLO_MAX)
            return HELLO_FINE;
        matched = http_version_match(matched, data[i]);
        if (matched == HTTP_VERSION_FOUND && stream->passed.length + i >= HELLO_MAX)
            return HELLO_OTHER_HOST;
    }
    return HELLO_UNDECIDED;
}

enum hello hello_judge(const struct hello_stream *stream, const uint8_t *data, size_t size,
                       bool ended, const char *expected, char other[HOST_NAME_SIZE])
{
    static const char end_of_head[] = "\n\n";
    uint8_t joined[HELLO_MAX + sizeof end_of_head];
    size_t known = stream->passed.length;
    size_t total = smaller(known + size, HELLO_MAX);
    *other = '\0';
    if (stream->passed.failed)
        return HELLO_OTHER_HOST;
    memcpy(joined, buf_text(&stream->passed), known);
    memcpy(joined + known, data, total - known);
    enum hello verdict = hello_inspect(joined, total, expected, other);
    if (verdict == HELLO_UNDECIDED && total == HELLO_MAX)
        return judge_long_line(stream, data, size);
    if (verdict != HELLO_INCOMPLETE || !ended)
        return verdict;
    if (!total || may_be_tls(joined, total))
        return HELLO_UNDECIDED;
    /* Some servers take the end of the stream for the end of the head. */
    memcpy(joined + total, end_of_head, sizeof end_of_head);
    verdict = http_head_inspect(joined, total + strlen(end_of_head), expected, other);
    return verdict == HELLO_OTHER_HOST ? HELLO_OTHER_HOST : HELLO_UNDECIDED;
}

void hello_pass(struct hello_stream *stream, const uint8_t *data, size_t size)
{
    buf_add(&stream->passed, data, smaller(size, HELLO_MAX - stream->passed.length));
    for (size_t i = 0; i < size; i++)
        stream->matched = http_version_match(stream->matched, data[i]);
}
