/* One request: its checks, its body, and its answer as JSON or as a stream of events. */
#include "../protocol.h"
#include "door.h"
#include "rules.h"

#include <strings.h>

#define JSON "application/json"
#define TOKEN_NEEDED "A bearer token from the server's --token-file is needed."
#define ROUND_TIME (SECOND / 200)
enum { SHORT_MESSAGE = 512 };

static const char *header(const struct exchange *exchange, const char *name)
{
    return exchange->door->mhd.MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND,
                                                           name);
}

static enum MHD_Result queue(struct exchange *exchange, unsigned status, const char *type,
                             struct MHD_Response *response)
{
    const struct door *door = exchange->door;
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
        {"Connection", door->closes_at != NEVER ? "close" : NULL},
        {"Mcp-Session-Id", equal(exchange->method, "initialize") && status == MHD_HTTP_OK
                               ? exchange->peer.conversation
                               : NULL}};
    must(response);
    for (size_t i = 0; i < COUNT(headers); i++)
        if (headers[i][1])
            door->mhd.MHD_add_response_header(response, headers[i][0], headers[i][1]);
    exchange->status = status;
    enum MHD_Result result = door->mhd.MHD_queue_response(exchange->connection, status, response);
    door->mhd.MHD_destroy_response(response);
    return result;
}

enum MHD_Result exchange_reply(struct exchange *exchange, unsigned status, const char *type,
                               const char *text)
{
    return queue(exchange, status, type,
                 exchange->door->mhd.MHD_create_response_from_buffer(strlen(text), (void *)text,
                                                                     MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result refuse_with(struct exchange *exchange, unsigned status,
                                   json_object *response)
{
    cleanup_json json_object *owned = response;
    if (!member(response, "id"))
        json_object_object_del(response, "id");
    return exchange_reply(exchange, status, JSON,
                          json_object_to_json_string_ext(owned, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static enum MHD_Result refuse(struct exchange *exchange, unsigned status, const char *why)
{
    return refuse_with(exchange, status, rpc_error(NULL, RPC_INVALID_REQUEST, why, NULL));
}

enum MHD_Result exchange_suspend(struct exchange *exchange)
{
    exchange->suspended = true;
    exchange->door->mhd.MHD_suspend_connection(exchange->connection);
    return MHD_YES;
}

bool exchange_can_go_on(const struct exchange *exchange)
{
    if (exchange->stage == STAGE_PARSING)
        return false;
    if (exchange->awaits_probe)
        return !exchange->door->probing;
    return exchange->dropped || !exchange->peer.open || writer_backlog(&exchange->peer.out);
}

static ssize_t read_events(void *context, uint64_t position, char *out, size_t room)
{
    struct exchange *exchange = context;
    struct bytes *lines = &exchange->peer.out.held, *events = &exchange->events;
    (void)position;
    while (lines->start < lines->end) {
        size_t length = strcspn(lines->data + lines->start, "\n") + 1;
        bytes_add(events, "data: ", strlen("data: "));
        bytes_add(events, lines->data + lines->start, length);
        bytes_add(events, "\n", 1);
        lines->start += length;
    }
    size_t size = earlier(room, events->end - events->start);
    if (!size && (exchange->dropped || !exchange->peer.open))
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (size)
        memcpy(out, events->data + events->start, size);
    else
        exchange_suspend(exchange);
    events->start += size;
    return (ssize_t)size;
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
static enum MHD_Result respond(struct exchange *exchange, bool waited)
{
    const struct peer *peer = &exchange->peer;
    const char *lines = writer_backlog(&peer->out) ? peer->out.held.data : "";
    if (exchange->dropped)
        return MHD_NO;
    if (peer->open && !*lines)
        return exchange_suspend(exchange);
    if (!peer->open && *lines && !strchr(lines, '\n')[1])
        return exchange_reply(exchange, status_of(peer), JSON, lines);
    if (!*lines && !waited)
        return exchange_reply(exchange, MHD_HTTP_ACCEPTED, NULL, "");
    return queue(exchange, MHD_HTTP_OK, "text/event-stream",
                 exchange->door->mhd.MHD_create_response_from_callback(
                     MHD_SIZE_UNKNOWN, 16384, read_events, exchange, NULL));
}

static size_t calls_in(json_object *message)
{
    size_t count = equal(member_text(member(message, "params"), "name"), "run_sandboxed_command");
    for (size_t i = 0; i < list_length(message); i++)
        count += calls_in(json_object_array_get_idx(message, i));
    return count;
}

static enum MHD_Result take_message(struct exchange *exchange)
{
    struct server *server = exchange->door->server;
    struct peer *peer = &exchange->peer;
    struct mcp_headers headers = {header(exchange, "MCP-Protocol-Version"),
                                  header(exchange, "Mcp-Method"), header(exchange, "Mcp-Name")};
    cleanup_incoming struct incoming incoming = exchange->incoming;
    json_object *message = incoming.message;
    json_object *refusal = NULL;
    const char *conversation = header(exchange, "Mcp-Session-Id");
    exchange->incoming = (struct incoming){0};
    exchange->stage = STAGE_TAKEN;
    exchange->reserved = 0;
    /* The token may have been taken away while the body arrived. */
    if (!exchange->token->line)
        return refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    if (incoming.refusal) {
        protocol_refuse(peer, &incoming);
        return respond(exchange, false);
    }
    const char *method = member_text(message, "method");
    snprintf(exchange->method, sizeof exchange->method, "%s", method ? method : "");
    int revision = headers_check(&headers, message, &refusal);
    if (revision < 0)
        return refuse_with(exchange, MHD_HTTP_BAD_REQUEST, refusal);
    size_t calls = calls_in(message);
    if (calls && now() >= exchange->door->closes_at)
        return refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "This replica is shutting down; the call did not run.");
    bool is_full =
        tasks_queued(server) + calls > server->options.max_queue || server_service.full(server);
    bool has_place_of_its_own = calls == 1 && !owner_is_waiting(server, exchange->token);
    if (calls && is_full && !has_place_of_its_own)
        return refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                      "Too many calls are waiting (--max-queue); this one did not run.");

    /* The id only tells one client's cancellations from another's, so any replica takes any. */
    peer->revision = (enum revision)revision;
    peer->greeted = true;
    if (equal(method, "initialize"))
        make_handle(server, peer->conversation, "mcp");
    else if (conversation)
        snprintf(peer->conversation, sizeof peer->conversation, "%s", conversation);
    protocol_take(server, peer, message);
    return respond(exchange, false);
}

/*
 * Hundreds of connections can each finish a body in one round. Once the round has had its time,
 * only a short single message is taken at once. The others go through the parser, one a round.
 */
static bool can_take_at_once(const struct exchange *exchange)
{
    const struct bytes *body = &exchange->body;
    if (body->end > SMALL_BODY)
        return false;
    if (!body->end || now() - exchange->door->round_began < ROUND_TIME)
        return true;
    bool is_batch = body->data[strspn(body->data, " \t\r\n")] == '[';
    return body->end <= SHORT_MESSAGE && !is_batch;
}

static enum MHD_Result take_body(struct exchange *exchange)
{
    exchange->visitor->deadline = NEVER;
    if (!can_take_at_once(exchange)) {
        exchange->stage = STAGE_PARSING;
        return exchange_suspend(exchange);
    }
    cleanup_text char *body = exchange->body.data;
    exchange->incoming = incoming_parse(body ? body : "", exchange->body.end);
    exchange->body = (struct bytes){0};
    return take_message(exchange);
}

/* All of this comes before the first byte of the body is read. */
static enum MHD_Result admit(struct exchange *exchange, const char *verb)
{
    struct door *door = exchange->door;
    const struct options *options = &door->server->options;
    const char *host = header(exchange, "Host"), *type = header(exchange, "Content-Type"),
               *size = header(exchange, "Content-Length");
    if (!host_allowed(host, options->hosts))
        return refuse(exchange, MHD_HTTP_FORBIDDEN, "This Host is not allowed (see --http-hosts).");
    if (!origin_allowed(header(exchange, "Origin"), host, options->origins))
        return refuse(exchange, MHD_HTTP_FORBIDDEN,
                      "This Origin is not allowed (see --http-origins).");
    exchange->token = tokens_find(door->tokens, header(exchange, "Authorization"));
    if (!exchange->token)
        return refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    exchange->peer.owner = exchange->token;
    exchange->visitor->known = true;
    if (!equal(verb, "POST"))
        return refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "Only POST is served.");
    if (!type || strncasecmp(type, JSON, strlen(JSON)) != 0)
        return refuse(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                      "The Content-Type must be " JSON ".");
    uint64_t declared = size ? strtoull(size, NULL, 10) : 0;
    if (declared > LINE_LIMIT)
        return refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
                      "The body is longer than the limit of 16 MiB.");
    if (!room_for_request(exchange))
        return refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "The server has too many requests in progress; the call did not run.");
    if (!room_reserve_body(exchange, declared))
        return refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "The server is reading too many large bodies; the call did not run.");
    exchange->visitor->busy = true;
    exchange->visitor->deadline = now() + BODY_PATIENCE;
    return MHD_YES;
}

static enum MHD_Result route(struct exchange *exchange, const char *path, const char *verb)
{
    if (equal(path, "/mcp"))
        return admit(exchange, verb);
    if (!equal(path, "/healthz") && !equal(path, "/readyz") && !equal(path, "/metrics"))
        return refuse(exchange, MHD_HTTP_NOT_FOUND, "MCP is served at /mcp.");
    if (!equal(verb, "GET") && !equal(verb, "HEAD"))
        return refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served.");
    return MHD_YES;
}

static enum MHD_Result serve_mcp(struct exchange *exchange)
{
    if (exchange->stage == STAGE_READING)
        return take_body(exchange);
    if (exchange->stage == STAGE_TAKEN)
        return respond(exchange, true);
    if (exchange->dropped)
        return MHD_NO;
    return exchange->stage == STAGE_PARSED ? take_message(exchange) : exchange_suspend(exchange);
}

enum MHD_Result exchange_advance(struct exchange *exchange, const char *path, const char *verb,
                                 const char *data, size_t *size)
{
    if (!*exchange->path) {
        snprintf(exchange->path, sizeof exchange->path, "%s", *path ? path : "/");
        return route(exchange, path, verb);
    }
    if (*size) {
        /* A body in chunks gives no length, and once it has begun it can only be cut off. */
        size_t grown = exchange->body.end + *size;
        if (!exchange->token || grown > LINE_LIMIT)
            return MHD_NO;
        if (!room_reserve_body(exchange, grown))
            return MHD_NO;
        bytes_add(&exchange->body, data, *size);
        *size = 0;
        return MHD_YES;
    }
    if (exchange->token)
        return serve_mcp(exchange);
    if (equal(path, "/readyz"))
        return serve_readiness(exchange);
    if (equal(path, "/metrics"))
        return serve_metrics(exchange);
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain", "ok\n");
}
