/* Sends the answer to an HTTP request, as one body or as a stream of events. */
#include "http_server.h"

static enum MHD_Result queue_response(struct exchange *exchange, unsigned status, const char *type,
                                      struct MHD_Response *response)
{
    const struct http_server *http = exchange->http;
    bool later = status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE;
    const char *headers[][2] = {
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"X-Accel-Buffering", "no"},
        {"Retry-After", later ? "1" : NULL},
        {"WWW-Authenticate", status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Allow", status != MHD_HTTP_METHOD_NOT_ALLOWED ? NULL
                  : equal(exchange->path, "/mcp")       ? "POST"
                                                        : "GET"},
        {"Connection", http->closes_at != NEVER ? "close" : NULL},
        {"Mcp-Session-Id", equal(exchange->method, "initialize") && status == MHD_HTTP_OK
                               ? exchange->peer.conversation
                               : NULL}};
    must(response);
    for (size_t i = 0; i < COUNT(headers); i++)
        if (headers[i][1])
            http->mhd.MHD_add_response_header(response, headers[i][0], headers[i][1]);
    exchange->status = status;
    enum MHD_Result result = http->mhd.MHD_queue_response(exchange->handle, status, response);
    http->mhd.MHD_destroy_response(response);
    return result;
}

enum MHD_Result exchange_reply(struct exchange *exchange, unsigned status, const char *type,
                               const char *text)
{
    return queue_response(exchange, status, type,
                          exchange->http->mhd.MHD_create_response_from_buffer(
                              strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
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

/* The handshake revisions leave the status at 200 for all but what is not JSON-RPC. */
static unsigned status_of(const struct peer *peer)
{
    bool stateless = peer->revision == REV_2026_07_28;
    if (peer->refusal == RPC_UNKNOWN_METHOD)
        return stateless ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK;
    return !peer->refusal || (peer->refusal == RPC_INVALID_PARAMS && !stateless)
               ? MHD_HTTP_OK
               : MHD_HTTP_BAD_REQUEST;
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
    if (!peer->open && *lines && !strchr(lines, '\n')[1])
        return exchange_reply(exchange, status_of(peer), JSON_TYPE, lines);
    if (!*lines && !waited)
        return exchange_reply(exchange, MHD_HTTP_ACCEPTED, NULL, "");
    return queue_response(exchange, MHD_HTTP_OK, "text/event-stream",
                          exchange->http->mhd.MHD_create_response_from_callback(
                              MHD_SIZE_UNKNOWN, 16384, read_events, exchange, NULL));
}
