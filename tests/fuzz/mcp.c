/* MCP messages and HTTP's headers, against a server that has room for no sandbox and so runs
 * nothing. */
#include "fuzz.h"

#include "../../mcp/http/rules.h"

/* A message a line, each also taken for every header. Whatever the server answers must be JSON. */
static void fuzz_mcp(const char *data, size_t size)
{
    static sbx_pool *pool;
    if (!pool) {
        sbx_policy *policy = sbx_policy_new();
        pool = must(sbx_pool_new(policy, NULL));
        sbx_policy_free(policy);
    }
    struct server server = {.options = {.max_output = 1024, .http = ""},
                            .pool = pool,
                            .stdio.out = {.fd = -1, .keeps = true}};
    const char *problem, *earlier_line = NULL;
    cleanup_text char *copy = must(calloc(1, size + 1));
    char *rest = memcpy(copy, data, size);
    for (char *line; (line = strsep(&rest, "\n")); earlier_line = line) {
        cleanup_json json_object *message = NULL;
        cleanup_json json_object *refusal = NULL;
        if (rpc_parse(line, strlen(line), &message, &problem))
            headers_check(&(struct mcp_headers){size % 2 ? "2026-07-28" : earlier_line,
                                                earlier_line, earlier_line},
                          message, &refusal);
        if (host_allowed(line, earlier_line))
            origin_allowed(line, line, earlier_line);
        protocol_receive(&server, &server.stdio, line, strlen(line));
    }
    server_service.stop(&server);
    rest = server.stdio.out.held.data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        cleanup_json json_object *answer = NULL;
        if (!rpc_parse(line, strlen(line), &answer, &problem))
            abort();
    }
    if (server.stdio.open)
        abort();
    writer_close(&server.stdio.out);
}

const struct target targets[] = {{"mcp", fuzz_mcp}, {0}};
