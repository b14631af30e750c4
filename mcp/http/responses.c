/* Sends the answer to an HTTP request, as one body or as a stream of events. */
#include "http_server.h"

static void add_header(const struct exchange *exchange, struct MHD_Response *response,
                       const char *name, const char *value)
{
    exchange->http->mhd.MHD_add_response_header(response, name, value);
}

static void add_headers_for_status(const struct exchange *exchange, struct MHD_Response *response)
{
    switch (exchange->status) {
    case MHD_HTTP_TOO_MANY_REQUESTS:
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        add_header(exchange, response, "Retry-After", "1");
        break;
    case MHD_HTTP_UNAUTHORIZED:
        add_header(exchange, response, "WWW-Authenticate", "Bearer");
        break;
    case MHD_HTTP_METHOD_NOT_ALLOWED:
        add_header(exchange, response, "Allow", equal(exchange->path, "/mcp") ? "POST" : "GET");
        break;
    case MHD_HTTP_OK:
        if (equal(exchange->method, "initialize"))
            add_header(exchange, response, "Mcp-Session-Id", exchange->peer.conversation);
        break;
    default:
        break;
    }
}

/* Takes `response` over. */
static enum MHD_Result queue_response(struct exchange *exchange, unsigned status, const char *type,
                                      struct MHD_Response *response)
{
    const struct http_server *http = exchange->http;
    must(response);
    exchange->status = status;
    if (type)
        add_header(exchange, response, "Content-Type", type);
    add_header(exchange, response, "Cache-Control", "no-store");
    add_header(exchange, response, "X-Accel-Buffering", "no");
    add_headers_for_status(exchange, response);
    if (http->closes_at != NEVER)
        add_header(exchange, response, "Connection", "close");
    enum MHD_Result result = http->mhd.MHD_queue_response(exchange->handle, status, response);
    http->mhd.MHD_destroy_response(response);
    return result;
}

enum MHD_Result exchange_reply(struct exchange *exchange, unsigned status, const char *type,
                               const char *text)
{
    struct MHD_Response *response = exchange->http->mhd.MHD_create_response_from_buffer(
        strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    return queue_response(exchange, status, type, response);
}

enum MHD_Result exchange_refuse_with(struct exchange *exchange, unsigned status,
                                     json_object *response)
{
    cleanup_json json_object *owned = response;
    if (!json_member(response, "id"))
        json_object_object_del(response, "id");
    return exchange_reply(exchange, status, JSON_TYPE,
                          json_object_to_json_string_ext(owned, JSON_C_TO_STRING_NOSLASHESCAPE));
}

enum MHD_Result exchange_refuse(struct exchange *exchange, unsigned status, const char *why)
{
    return exchange_refuse_with(exchange, status, rpc_error(NULL, RPC_INVALID_REQUEST, why, NULL));
}

enum MHD_Result exchange_suspend(struct exchange *exchange)
{
    exchange->suspended = true;
    exchange->http->mhd.MHD_suspend_connection(exchange->handle);
    return MHD_YES;
}

/* Turns each line that waits for the peer into one event. */
static void make_events(struct exchange *exchange)
{
    struct line_writer *lines = &exchange->peer.out;
    while (writer_backlog(lines)) {
        size_t length = strcspn(writer_pending(lines), "\n") + 1;
        writer_add_bytes(&exchange->events, "data: ", strlen("data: "));
        writer_add(&exchange->events, writer_pending(lines), length);
        writer_consume(lines, length);
    }
}

/* libmicrohttpd calls this for the next piece of a stream. */
static ssize_t read_events(void *context, uint64_t position, char *out, size_t capacity)
{
    struct exchange *exchange = context;
    (void)position;
    make_events(exchange);
    size_t size = smaller(capacity, writer_backlog(&exchange->events));
    if (size > 0) {
        memcpy(out, writer_pending(&exchange->events), size);
        writer_consume(&exchange->events, size);
        return (ssize_t)size;
    }
    if (exchange->dropped || !exchange->peer.open)
        return MHD_CONTENT_READER_END_OF_STREAM;
    exchange_suspend(exchange);
    return 0;
}

static unsigned status_of(const struct peer *peer)
{
    if (!peer->refusal)
        return MHD_HTTP_OK;
    /* The revisions with a handshake keep the status at 200 for any well-formed request. */
    bool well_formed = peer->refusal == RPC_UNKNOWN_METHOD || peer->refusal == RPC_INVALID_PARAMS;
    if (well_formed && peer->revision <= NEWEST_HANDSHAKE)
        return MHD_HTTP_OK;
    if (peer->refusal == RPC_UNKNOWN_METHOD)
        return MHD_HTTP_NOT_FOUND;
    return MHD_HTTP_BAD_REQUEST;
}

static bool is_one_line(const char *lines)
{
    const char *newline = strchr(lines, '\n');
    return newline && newline[1] == '\0';
}

static enum MHD_Result start_stream(struct exchange *exchange)
{
    enum { BLOCK_SIZE = 16384 };
    struct MHD_Response *response = exchange->http->mhd.MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_SIZE, read_events, exchange, NULL);
    return queue_response(exchange, MHD_HTTP_OK, "text/event-stream", response);
}

/* One message is plain JSON. Progress makes it a stream, and so does a call that was cancelled. */
enum MHD_Result exchange_respond(struct exchange *exchange, bool waited)
{
    const struct peer *peer = &exchange->peer;
    const char *lines = writer_pending(&peer->out);
    if (exchange->dropped)
        return MHD_NO;
    if (peer->open && !*lines)
        return exchange_suspend(exchange);
    if (!peer->open && is_one_line(lines))
        return exchange_reply(exchange, status_of(peer), JSON_TYPE, lines);
    if (!*lines && !waited)
        return exchange_reply(exchange, MHD_HTTP_ACCEPTED, NULL, "");
    return start_stream(exchange);
}
