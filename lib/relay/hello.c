/* Judges the first bytes of a connection, however they are split, as TLS or as HTTP. */
#include "relay/hello.h"

#include "relay/http_head.h"
#include "relay/tls_hello.h"

static enum hello inspect_protocol(const uint8_t *data, size_t size, const char *expected,
                                   char other[HOST_NAME_SIZE])
{
    enum { SHORTEST_TLS = 6 };
    if (!tls_may_begin(data, size))
        return http_head_inspect(data, size, expected, other);
    if (size < SHORTEST_TLS)
        return HELLO_INCOMPLETE;
    return tls_hello_inspect(data, size, expected, other);
}

enum hello hello_inspect(const uint8_t *data, size_t size, const char *expected,
                         char other[HOST_NAME_SIZE])
{
    *other = '\0';
    size = smaller(size, HELLO_MAX);
    if (size == 0)
        return HELLO_INCOMPLETE;
    enum hello verdict = inspect_protocol(data, size, expected, other);
    if (equal(other, expected))
        *other = '\0';
    if (size < HELLO_MAX)
        return verdict;

    /* Padding must not push a name beyond what is read here. */
    if (verdict == HELLO_INCOMPLETE)
        return HELLO_OTHER_HOST;
    if (verdict == HELLO_UNDECIDED && http_head_has_begun(data, size))
        return HELLO_OTHER_HOST;
    return verdict;
}

/* A first line longer than HELLO_MAX is another protocol's, unless it turns out to be a request. */
static enum hello judge_long_line(const struct hello_stream *stream, const uint8_t *data,
                                  size_t size)
{
    size_t matched = stream->matched;
    for (size_t i = 0; i < size; i++) {
        matched = http_version_match(matched, data[i]);
        if (stream->passed.length + i < HELLO_MAX)
            continue;
        if (data[i] == '\n')
            return HELLO_FINE;
        if (matched == HTTP_VERSION_FOUND)
            return HELLO_OTHER_HOST;
    }
    return HELLO_UNDECIDED;
}

static const char end_of_head[] = "\n\n";

/* Some servers take the end of the stream for the end of the head. `data` has room for that. */
static enum hello judge_at_end(uint8_t *data, size_t size, const char *expected,
                               char other[HOST_NAME_SIZE])
{
    if (size == 0 || tls_may_begin(data, size))
        return HELLO_UNDECIDED;
    memcpy(data + size, end_of_head, sizeof end_of_head);
    if (http_head_inspect(data, size + strlen(end_of_head), expected, other) == HELLO_OTHER_HOST)
        return HELLO_OTHER_HOST;
    return HELLO_UNDECIDED;
}

enum hello hello_judge(const struct hello_stream *stream, const uint8_t *data, size_t size,
                       bool ended, const char *expected, char other[HOST_NAME_SIZE])
{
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
    if (verdict == HELLO_INCOMPLETE && ended)
        return judge_at_end(joined, total, expected, other);
    return verdict;
}

void hello_pass(struct hello_stream *stream, const uint8_t *data, size_t size)
{
    buf_add(&stream->passed, data, smaller(size, HELLO_MAX - stream->passed.length));
    for (size_t i = 0; i < size; i++)
        stream->matched = http_version_match(stream->matched, data[i]);
}
