/* Serves /metrics in Prometheus's text format. No metric holds a command, output or a token. */
#include "http_server.h"

#include <inttypes.h>

static void declare(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP sbx_%s %s\n# TYPE sbx_%s %s\n", name, help, name, type);
}

static void gauge(struct buf *out, const char *name, const char *help, size_t value)
{
    declare(out, name, "gauge", help);
    buf_printf(out, "sbx_%s %zu\n", name, value);
}

static void add_counters(struct buf *out, const struct http_server *http)
{
    const struct mcp_server *server = http->server;
    declare(out, "http_responses_total", "counter", "Responses, by status.");
    for (unsigned status = 1; status < STATUSES; status++)
        if (http->responses[status])
            buf_printf(out, "sbx_http_responses_total{status=\"%u\"} %" PRIu64 "\n", status,
                       http->responses[status]);
    declare(out, "commands_total", "counter", "Commands that have ended, by outcome.");
    for (sbx_outcome outcome = SBX_EXITED; outcome <= SBX_EXEC_FAILED; outcome++)
        buf_printf(out, "sbx_commands_total{outcome=\"%s\"} %" PRIu64 "\n",
                   sbx_outcome_name(outcome), server->outcomes[outcome]);
    declare(out, "command_seconds_total", "counter", "Their wall-clock time.");
    buf_printf(out, "sbx_command_seconds_total %.6f\n", (double)server->command_time / SECOND);
}

static void add_gauges(struct buf *out, const struct http_server *http)
{
    const struct mcp_server *server = http->server;
    size_t sessions = 0;
    for (const struct session *session = server->sessions; session; session = session->next)
        sessions++;
    gauge(out, "sandboxes", "Sandboxes in use.", sandboxes_in_use(server, NULL));
    gauge(out, "sessions", "Open sessions.", sessions);
    gauge(out, "queued_calls", "Calls that wait for room.", server->queued.tasks);
    gauge(out, "http_connections", "Open connections.", http->connection_count);
}

enum MHD_Result serve_metrics(struct exchange *exchange)
{
    struct buf out = {0};
    add_counters(&out, exchange->http);
    add_gauges(&out, exchange->http);
    cleanup_free char *text = must(buf_take(&out));
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain; version=0.0.4", text);
}
