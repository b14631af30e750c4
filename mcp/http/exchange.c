/* One request: its checks, its body, and its answer as JSON or as a stream of events. */
#include "../protocol.h"
#include "header_rules.h"
#include "http_server.h"

#include <strings.h>

#define TOKEN_NEEDED "A bearer token from the server's --token-file is needed."
#define ROUND_TIME (SECOND / 200)
enum { SHORT_MESSAGE = 512 };

static const char *header(const struct exchange *exchange, const char *name)
{
    return exchange->http->mhd.MHD_lookup_connection_value(exchange->handle, MHD_HEADER_KIND, name);
}

bool exchange_can_go_on(const struct exchange *exchange)
{
    if (exchange->stage == STAGE_PARSING)
        return false;
    if (exchange->awaits_probe)
        return !exchange->http->probing;
    return exchange->dropped || !exchange->peer.open || writer_backlog(&exchange->peer.out);
}

static size_t calls_in(json_object *message)
{
    size_t count =
        equal(member_text(json_member(message, "params"), "name"), "run_sandboxed_command");
    for (size_t i = 0; i < json_length(message); i++)
        count += calls_in(json_object_array_get_idx(message, i));
    return count;
}

static enum MHD_Result take_message(struct exchange *exchange)
{
    struct mcp_server *server = exchange->http->server;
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
        return exchange_refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    if (incoming.refusal) {
        protocol_refuse(peer, &incoming);
        return exchange_respond(exchange, false);
    }
    const char *method = member_text(message, "method");
    snprintf(exchange->method, sizeof exchange->method, "%s", method ? method : "");
    int revision = headers_check(&headers, message, &refusal);
    if (revision < 0)
        return exchange_refuse_with(exchange, MHD_HTTP_BAD_REQUEST, refusal);
    size_t calls = calls_in(message);
    if (calls && clock_now() >= exchange->http->closes_at)
        return exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                               "This replica is shutting down; the call did not run.");
    bool is_full =
        tasks_queued(server) + calls > server->options.max_queue || server_service.full(server);
    bool has_place_of_its_own = calls == 1 && !owner_is_waiting(server, exchange->token);
    if (calls && is_full && !has_place_of_its_own)
        return exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                               "Too many calls are waiting (--max-queue); this one did not run.");

    /* The id only tells one client's cancellations from another's, so any replica takes any. */
    peer->revision = (enum revision)revision;
    peer->initialized = true;
    if (equal(method, "initialize"))
        make_handle(server, peer->conversation, "mcp");
    else if (conversation)
        snprintf(peer->conversation, sizeof peer->conversation, "%s", conversation);
    protocol_take(server, peer, message);
    return exchange_respond(exchange, false);
}

/*
 * Hundreds of connections can each finish a body in one round. Once the round has had its time,
 * only a short single message is taken at once. The others go through the parser, one a round.
 */
static bool can_take_at_once(const struct exchange *exchange)
{
    const struct buf *body = &exchange->body;
    if (body->length > SMALL_BODY)
        return false;
    if (!body->length || clock_now() - exchange->http->round_began < ROUND_TIME)
        return true;
    bool is_batch = body->data[strspn(body->data, " \t\r\n")] == '[';
    return body->length <= SHORT_MESSAGE && !is_batch;
}

static enum MHD_Result take_body(struct exchange *exchange)
{
    exchange->connection->deadline = NEVER;
    if (!can_take_at_once(exchange)) {
        exchange->stage = STAGE_PARSING;
        return exchange_suspend(exchange);
    }
    exchange->incoming = incoming_parse(buf_text(&exchange->body), exchange->body.length);
    buf_free(&exchange->body);
    return take_message(exchange);
}

/* All of this comes before the first byte of the body is read. */
static enum MHD_Result admit(struct exchange *exchange, const char *verb)
{
    struct http_server *http = exchange->http;
    const struct mcp_options *options = &http->server->options;
    const char *host = header(exchange, "Host"), *type = header(exchange, "Content-Type"),
               *size = header(exchange, "Content-Length");
    if (!host_allowed(host, options->hosts))
        return exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                               "This Host is not allowed (see --http-hosts).");
    if (!origin_allowed(header(exchange, "Origin"), host, options->origins))
        return exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                               "This Origin is not allowed (see --http-origins).");
    exchange->token = tokens_find(http->tokens, header(exchange, "Authorization"));
    if (!exchange->token)
        return exchange_refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    exchange->peer.owner = exchange->token;
    exchange->connection->authenticated = true;
    if (!equal(verb, "POST"))
        return exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "Only POST is served.");
    if (!type || strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0)
        return exchange_refuse(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                               "The Content-Type must be " JSON_TYPE ".");
    uint64_t declared = size ? strtoull(size, NULL, 10) : 0;
    if (declared > LINE_LIMIT)
        return exchange_refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
                               "The body is longer than the limit of 16 MiB.");
    if (!quota_allows_request(exchange))
        return exchange_refuse(
            exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
            "The server has too many requests in progress; the call did not run.");
    if (!quota_reserve_body(exchange, declared))
        return exchange_refuse(
            exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
            "The server is reading too many large bodies; the call did not run.");
    exchange->connection->busy = true;
    exchange->connection->deadline = clock_now() + BODY_TIMEOUT;
    return MHD_YES;
}

static enum MHD_Result route(struct exchange *exchange, const char *path, const char *verb)
{
    if (equal(path, "/mcp"))
        return admit(exchange, verb);
    if (!equal(path, "/healthz") && !equal(path, "/readyz") && !equal(path, "/metrics"))
        return exchange_refuse(exchange, MHD_HTTP_NOT_FOUND, "MCP is served at /mcp.");
    if (!equal(verb, "GET") && !equal(verb, "HEAD"))
        return exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served.");
    return MHD_YES;
}

static enum MHD_Result serve_mcp(struct exchange *exchange)
{
    if (exchange->stage == STAGE_READING)
        return take_body(exchange);
    if (exchange->stage == STAGE_TAKEN)
        return exchange_respond(exchange, true);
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
        size_t grown = exchange->body.length + *size;
        if (!exchange->token || grown > LINE_LIMIT)
            return MHD_NO;
        if (!quota_reserve_body(exchange, grown))
            return MHD_NO;
        must_add(&exchange->body, data, *size);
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
