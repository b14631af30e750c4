/* MCP messages and HTTP's headers, against a server that has room for no sandbox and so runs
 * nothing. */
#include "fuzz.h"

#include "../../mcp/http/header_rules.h"
#include "../../mcp/protocol.h"
#include "../../mcp/wrap/forward.h"

/* What a wrapped server said is still JSON after sbx's edits, and has lost sbx's key. */
static void check_forwarding(const char *line)
{
    struct json_span whole, string = {0};
    struct line_writer out = {.fd = -1, .memory_only = true};
    size_t values;
    if (incoming_check(line, strlen(line), &whole, &values) || !forward_message(&out, whole, NULL))
        return;
    if (incoming_check(writer_pending(&out), writer_backlog(&out), &whole, &values))
        abort();
    while (span_next_string(whole, &string))
        if (span_is_key(whole, string) && span_equals(string, "sbx/violations"))
            abort();
    writer_close(&out);
}

/* A message a line, each also taken for every header. Whatever the server answers must be JSON. */
static void fuzz_mcp(const char *data, size_t size)
{
    static sbx_pool *pool;
    if (!pool) {
        sbx_policy *policy = sbx_policy_new();
        pool = must(sbx_pool_new(policy, NULL));
        sbx_policy_free(policy);
    }
    struct mcp_server server = {.options = {.max_output = 1024, .http = ""},
                                .pool = pool,
                                .stdio.out = {.fd = -1, .memory_only = true}};
    const char *earlier_line = NULL;
    cleanup_free char *copy = must(calloc(1, size + 1));
    char *rest = memcpy(copy, data, size);
    for (char *line; (line = strsep(&rest, "\n")); earlier_line = line) {
        cleanup_incoming struct incoming incoming = incoming_parse(line, strlen(line));
        cleanup_json json_object *refusal = NULL;
        if (!incoming.refusal)
            headers_check(&(struct mcp_headers){size % 2 ? "2026-07-28" : earlier_line,
                                                earlier_line, earlier_line},
                          incoming.message, &refusal);
        check_forwarding(line);
        if (host_allowed(line, earlier_line))
            origin_allowed(line, line, earlier_line);
        protocol_receive(&server, &server.stdio, line, strlen(line));
    }
    server_service.stop(&server);
    rest = server.stdio.out.held.data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        struct json_span answer;
        size_t values;
        if (incoming_check(line, strlen(line), &answer, &values))
            abort();
    }
    if (server.stdio.open)
        abort();
    writer_close(&server.stdio.out);
}

const struct target targets[] = {{"mcp", fuzz_mcp}, {0}};
