/* Serves /metrics in Prometheus's text format. No metric holds a command, output or a token. */
#include "http_server.h"

#include <inttypes.h>

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP sbx_%s %s\n# TYPE sbx_%s %s\n", name, help, name, type);
}

static void gauge(FILE *out, const char *name, const char *help, size_t value)
{
    declare(out, name, "gauge", help);
    fprintf(out, "sbx_%s %zu\n", name, value);
}

enum MHD_Result serve_metrics(struct exchange *exchange)
{
    const struct http_server *http = exchange->http;
    const struct mcp_server *server = http->server;
    cleanup_free char *text = NULL;
    size_t size, sessions = 0;
    FILE *out = must(open_memstream(&text, &size));
    declare(out, "http_responses_total", "counter", "Responses, by status.");
    for (unsigned status = 1; status < STATUSES; status++)
        if (http->responses[status])
            fprintf(out, "sbx_http_responses_total{status=\"%u\"} %" PRIu64 "\n", status,
                    http->responses[status]);
    declare(out, "commands_total", "counter", "Commands that have ended, by outcome.");
    for (sbx_outcome outcome = SBX_EXITED; outcome <= SBX_EXEC_FAILED; outcome++)
        fprintf(out, "sbx_commands_total{outcome=\"%s\"} %" PRIu64 "\n", sbx_outcome_name(outcome),
                server->outcomes[outcome]);
    declare(out, "command_seconds_total", "counter", "Their wall-clock time.");
    fprintf(out, "sbx_command_seconds_total %.6f\n", (double)server->command_time / SECOND);
    for (const struct session *session = server->sessions; session; session = session->next)
        sessions++;
    gauge(out, "sandboxes", "Sandboxes in use.", sandboxes_in_use(server, false));
    gauge(out, "sessions", "Open sessions.", sessions);
    gauge(out, "queued_calls", "Calls that wait for room.", tasks_queued(server));
    gauge(out, "http_connections", "Open connections.", http->connection_count);
    fclose(out);
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain; version=0.0.4", must(text));
}
