/* Fuzzes MCP messages and HTTP headers. The server may start no sandbox, so it runs nothing. */
#include "fuzz.h"

#include "../../mcp/http/header_rules.h"
#include "../../mcp/protocol.h"
#include "../../mcp/server_clients.h"
#include "../../mcp/wrap/forward.h"

static bool is_json(const char *text, struct json_span *whole)
{
    size_t values;
    return incoming_check(text, strlen(text), whole, &values) == NULL;
}

/* What a wrapped server said is still JSON after sbx's edits, and has lost sbx's key. */
static void check_forwarding(const char *line)
{
    struct json_span whole;
    if (!is_json(line, &whole))
        return;
    struct line_writer out = {.fd = -1, .memory_only = true};
    if (!forward_message(&out, whole, NULL))
        return;
    size_t values;
    if (incoming_check(writer_pending(&out), writer_backlog(&out), &whole, &values))
        abort();
    for (struct json_span string = {0}; span_next_string(whole, &string);)
        if (span_is_key(whole, string) && span_equals(string, "sbx/violations"))
            abort();
    writer_close(&out);
}

/* The line before a message serves as the value of each header, and as each list of names. */
static void try_headers(const char *line, const char *previous, bool stateless)
{
    struct mcp_headers headers = {.version = previous, .method = previous, .name = previous};
    if (stateless)
        headers.version = "2026-07-28";
    cleanup_incoming struct incoming incoming = incoming_parse(line, strlen(line));
    cleanup_json json_object *refusal = NULL;
    if (!incoming.refusal)
        headers_check(&headers, incoming.message, &refusal);
    if (host_allowed(line, previous))
        origin_allowed(line, line, previous);
}

/* Every request has been answered or dropped, and every answer is JSON. */
static void check_answers(const struct peer *peer)
{
    if (peer->open)
        abort();
    cleanup_free char *answers = must(strdup(writer_pending(&peer->out)));
    char *rest = answers;
    while (rest && *rest) {
        struct json_span whole;
        if (!is_json(strsep(&rest, "\n"), &whole))
            abort();
    }
}

static sbx_pool *shared_pool(void)
{
    static sbx_pool *pool;
    if (!pool) {
        sbx_policy *policy = must(sbx_policy_new());
        pool = must(sbx_pool_new(policy, NULL));
        sbx_policy_free(policy);
    }
    return pool;
}

/* Each line of the input is one message. */
static void fuzz_mcp(const char *data, size_t size)
{
    struct mcp_server server = {
        .options = {.max_output = 1024, .http = ""},
        .pool = shared_pool(),
        .stdio.out = {.fd = -1, .memory_only = true},
    };
    server.stdio.owner = client_add(&server, NULL);
    if (client_admit(&server, server.stdio.owner, ""))
        abort();
    cleanup_free char *copy = must(calloc(1, size + 1));
    memcpy(copy, data, size);
    const char *previous = NULL;
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        try_headers(line, previous, size % 2 == 1);
        check_forwarding(line);
        protocol_receive(&server, &server.stdio, line, strlen(line));
        previous = line;
    }
    server_service.stop(&server);
    clients_free(&server);
    check_answers(&server.stdio);
    writer_close(&server.stdio.out);
}

const struct target targets[] = {{"mcp", fuzz_mcp}, {0}};
