/*
 * A proxy would serve any host that a request names, and any request that follows it. So the relay
 * writes the host and the body's framing itself, and drops every byte after the first request.
 */
#include "relay/plain_request.h"

#include "common/base/units.h"
#include "relay/http_fields.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

enum { CHUNK_DIGITS_MAX = 8 };

struct method {
    const char *word; /* With its blank. */
    bool takes_body;  /* A proxy that expects no body could read one as the next request. */
};

/* CONNECT would choose another host, and the answer to TRACE would hold the proxy's password. */
static const struct method methods[] = {
    {"GET ", false}, {"HEAD ", false}, {"OPTIONS ", false}, {"POST ", true},
    {"PUT ", true},  {"PATCH ", true}, {"DELETE ", true},
};

/* A method that the bytes begin with, or may yet. */
static const struct method *find_method(const char *data, size_t size)
{
    for (size_t i = 0; i < COUNT(methods); i++)
        if (memcmp(data, methods[i].word, smaller(size, strlen(methods[i].word))) == 0)
            return &methods[i];
    return NULL;
}

/* `rest` is the line after the method. */
static bool is_path_and_version(const char *rest)
{
    const char *version = rest + strcspn(rest, " \t");
    if (*rest != '/')
        return false;
    return equal(version, " HTTP/1.1") || equal(version, " HTTP/1.0");
}

static bool is_framing(const struct http_field *field)
{
    return field_is(field, "Content-Length") || field_is(field, "Transfer-Encoding");
}

/* Sets the stage that follows the head. Returns false unless the body's end is beyond doubt. */
static bool frame_body(struct plain_request *request, const struct http_fields *head,
                       struct buf *out)
{
    const struct http_field *framing = NULL;
    each (field, head->fields) {
        if (!is_framing(field))
            continue;
        if (framing)
            return false;
        framing = field;
    }
    request->stage = REQUEST_DONE;
    if (!framing)
        return true;
    if (field_is(framing, "Transfer-Encoding")) {
        request->stage = REQUEST_CHUNK_SIZE;
        buf_puts(out, "Transfer-Encoding: chunked\r\n");
        return strcasecmp(framing->value, "chunked") == 0 && ends_with(head->first_line, "/1.1");
    }
    if (!parse_count(framing->value, INT64_MAX, &request->left))
        return false;
    if (request->left > 0)
        request->stage = REQUEST_BODY;
    buf_printf(out, "Content-Length: %" PRIu64 "\r\n", request->left);
    return true;
}

static void write_fields(const struct plain_request *request, const struct http_fields *head,
                         struct buf *out)
{
    each (field, head->fields) {
        if (field_is(field, "Host") || is_framing(field))
            continue;
        if (!field_is_for_one_hop(field))
            field_write(field, out);
    }
    proxy_add_credentials(request->proxy, out);
    buf_puts(out, "Connection: close\r\n");
}

static const char *authority_of(struct arena *arena, const struct plain_request *request)
{
    const char *host = request->host;
    if (strchr(host, ':'))
        host = arena_printf(arena, "[%s]", host);
    if (request->port == HTTP_PORT)
        return host;
    return arena_printf(arena, "%s:%u", host, request->port);
}

static ssize_t take_head(struct plain_request *request, const char *data, size_t size,
                         struct buf *out)
{
    cleanup_arena struct arena arena = {0};
    struct http_fields head;
    struct plain_request next = *request;
    const struct method *method = find_method(data, size);
    if (!method)
        return -1;
    ssize_t length = fields_read(&arena, data, size, &head);
    if (length <= 0)
        return length;
    const char *rest = head.first_line + strlen(method->word);
    if (!is_path_and_version(rest))
        return -1;
    const char *authority = authority_of(&arena, request);
    if (arena.failed)
        return -1;
    buf_printf(out, "%shttp://%s%s\r\nHost: %s\r\n", method->word, authority, rest, authority);
    write_fields(request, &head, out);
    if (!frame_body(&next, &head, out))
        return -1;
    if (next.stage != REQUEST_DONE && !method->takes_body)
        return -1;
    buf_puts(out, "\r\n");
    *request = next;
    return length;
}

static ssize_t take_data(struct plain_request *request, const char *data, size_t size,
                         enum request_stage next, struct buf *out)
{
    size = smaller(size, request->left);
    buf_add(out, data, size);
    request->left -= size;
    if (request->left == 0)
        request->stage = next;
    return (ssize_t)size;
}

/* Returns the size of the line's end at `data`, 0 if it needs more, or -1. */
static ssize_t match_line_end(const char *data, size_t size)
{
    static const char line_end[] = "\r\n";
    if (memcmp(data, line_end, smaller(size, strlen(line_end))) != 0)
        return -1;
    if (size < strlen(line_end))
        return 0;
    return (ssize_t)strlen(line_end);
}

static ssize_t take_line_end(struct plain_request *request, const char *data, size_t size,
                             enum request_stage next, struct buf *out)
{
    ssize_t length = match_line_end(data, size);
    if (length <= 0)
        return length;
    buf_puts(out, "\r\n");
    request->stage = next;
    return length;
}

/* Extensions and trailers are refused: clients hardly send them, and proxies differ on them. */
static ssize_t take_chunk_size(struct plain_request *request, const char *data, size_t size,
                               struct buf *out)
{
    char digits[CHUNK_DIGITS_MAX + 1] = "";
    size_t count = 0;
    while (count < smaller(size, CHUNK_DIGITS_MAX) && isxdigit((unsigned char)data[count])) {
        digits[count] = data[count];
        count++;
    }
    if (count == 0)
        return -1;
    ssize_t length = match_line_end(data + count, size - count);
    if (length <= 0)
        return length;
    request->left = strtoull(digits, NULL, 16);
    request->stage = request->left > 0 ? REQUEST_CHUNK : REQUEST_LAST_LINE;
    buf_printf(out, "%" PRIx64 "\r\n", request->left);
    return (ssize_t)count + length;
}

ssize_t request_translate(struct plain_request *request, const char *data, size_t size,
                          struct buf *out)
{
    if (size == 0)
        return 0;
    switch (request->stage) {
    case REQUEST_HEAD:
        return take_head(request, data, size, out);
    case REQUEST_BODY:
        return take_data(request, data, size, REQUEST_DONE, out);
    case REQUEST_CHUNK_SIZE:
        return take_chunk_size(request, data, size, out);
    case REQUEST_CHUNK:
        return take_data(request, data, size, REQUEST_CHUNK_END, out);
    case REQUEST_CHUNK_END:
        return take_line_end(request, data, size, REQUEST_CHUNK_SIZE, out);
    case REQUEST_LAST_LINE:
        return take_line_end(request, data, size, REQUEST_DONE, out);
    default:
        return (ssize_t)size;
    }
}
