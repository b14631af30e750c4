/* Takes one HTTP request through its checks and its body to the server. */
#include "../protocol.h"
#include "../server_clients.h"
#include "header_rules.h"
#include "http_server.h"

#include <strings.h>

#define TOKEN_NEEDED "A bearer token from the server's --token-file is needed."
#define ROUND_TIME (5 * MILLISECOND)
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
        return !exchange->http->probe.running;
    if (exchange->dropped || !exchange->peer.open)
        return true;
    return writer_backlog(&exchange->peer.out) > 0;
}

/* The number of commands that a message or a batch asks to run. */
static size_t calls_in(json_object *message)
{
    if (tool_may_queue(member_text(json_member(message, "params"), "name")))
        return 1;
    size_t count = 0;
    each_json (item, message)
        count += calls_in(item);
    return count;
}

static bool queue_takes(const struct exchange *exchange, size_t calls)
{
    struct mcp_server *server = exchange->http->server;
    const struct client *client = exchange->peer.owner;
    if (client->queued.tasks + calls > client_share(server, server->options.max_queue))
        return false;
    return !queues_full(server, client);
}

/* The name only tells one client's cancellations from another's, so any replica takes any name. */
static void set_conversation(struct exchange *exchange, const char *method)
{
    struct peer *peer = &exchange->peer;
    const char *given = header(exchange, "Mcp-Session-Id");
    if (equal(method, "initialize"))
        make_handle(exchange->http->server, peer->conversation, "mcp");
    else if (given)
        snprintf(peer->conversation, sizeof peer->conversation, "%s", given);
}

static enum MHD_Result take_message(struct exchange *exchange, json_object *message)
{
    const char *method = member_text(message, "method");
    snprintf(exchange->method, sizeof exchange->method, "%s", text_or(method, ""));
    struct mcp_headers headers = {
        .version = header(exchange, "MCP-Protocol-Version"),
        .method = header(exchange, "Mcp-Method"),
        .name = header(exchange, "Mcp-Name"),
    };
    json_object *refusal = NULL;
    int revision = headers_check(&headers, message, &refusal);
    if (revision < 0)
        return exchange_refuse_with(exchange, MHD_HTTP_BAD_REQUEST, refusal);
    size_t calls = calls_in(message);
    if (calls && clock_now() >= exchange->http->closes_at)
        return exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE,
                               "This replica is shutting down; the call did not run.");
    if (calls && !queue_takes(exchange, calls))
        return exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                               "Too many calls are waiting (--max-queue); this one did not run.");

    exchange->peer.revision = (enum revision)revision;
    exchange->peer.initialized = true;
    set_conversation(exchange, method);
    protocol_take(exchange->http->server, &exchange->peer, message);
    return exchange_respond(exchange, false);
}

static enum MHD_Result take_parsed(struct exchange *exchange)
{
    cleanup_incoming struct incoming incoming = exchange->incoming;
    exchange->incoming = (struct incoming){0};
    exchange->stage = STAGE_TAKEN;
    exchange->reserved = 0;
    /* The token may have been revoked while the body arrived. */
    if (!exchange->token->line || !exchange->peer.owner->is_admitted)
        return exchange_refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    if (incoming.refusal) {
        protocol_refuse(&exchange->peer, &incoming);
        return exchange_respond(exchange, false);
    }
    return take_message(exchange, incoming.message);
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
    return take_parsed(exchange);
}

/* All of this comes before the first byte of the body is read. */
static enum MHD_Result admit(struct exchange *exchange, const char *verb)
{
    struct http_server *http = exchange->http;
    const struct mcp_options *options = &http->server->options;
    const char *host = header(exchange, "Host");
    if (!host_allowed(host, options->hosts))
        return exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                               "This Host is not allowed (see --http-hosts).");
    if (!origin_allowed(header(exchange, "Origin"), host, options->origins))
        return exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                               "This Origin is not allowed (see --http-origins).");
    exchange->token = tokens_find(http->tokens, header(exchange, "Authorization"));
    if (!exchange->token)
        return exchange_refuse(exchange, MHD_HTTP_UNAUTHORIZED, TOKEN_NEEDED);
    exchange->peer.owner = exchange->token->client;
    exchange->connection->authenticated = true;
    if (!equal(verb, "POST"))
        return exchange_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "Only POST is served.");
    const char *type = text_or(header(exchange, "Content-Type"), "");
    if (strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0)
        return exchange_refuse(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                               "The Content-Type must be " JSON_TYPE ".");
    uint64_t declared = strtoull(text_or(header(exchange, "Content-Length"), "0"), NULL, 10);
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
    if (index_of(WORDS("/healthz", "/readyz", "/metrics"), path) < 0)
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
    if (exchange->stage == STAGE_PARSED)
        return take_parsed(exchange);
    return exchange_suspend(exchange);
}

/* A body in chunks declares no length, so past a limit only the connection can be closed. */
static enum MHD_Result add_to_body(struct exchange *exchange, const char *data, size_t *size)
{
    size_t grown = exchange->body.length + *size;
    if (!exchange->token || grown > LINE_LIMIT)
        return MHD_NO;
    if (!quota_reserve_body(exchange, grown))
        return MHD_NO;
    must_add(&exchange->body, data, *size);
    *size = 0;
    return MHD_YES;
}

enum MHD_Result exchange_advance(struct exchange *exchange, const char *path, const char *verb,
                                 const char *data, size_t *size)
{
    /* An empty `exchange->path` marks the first call, so it must not stay empty. */
    if (!*exchange->path) {
        snprintf(exchange->path, sizeof exchange->path, "%s", *path ? path : "/");
        return route(exchange, path, verb);
    }
    if (*size)
        return add_to_body(exchange, data, size);
    if (exchange->token)
        return serve_mcp(exchange);
    if (equal(path, "/readyz"))
        return serve_readiness(exchange);
    if (equal(path, "/metrics"))
        return serve_metrics(exchange);
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain", "ok\n");
}
