/* Serves /readyz, by running an empty command in a sandbox. */
#include "http_server.h"

/* Anybody may ask, so an answer is used again for this long. */
#define PROBE_LIFE (2 * SECOND)

static void note_probe(struct http_server *http, const char *failure)
{
    if (failure && !equal(failure, http->probe_failure))
        log_event("error", "not ready", failure);
    free(http->probe_failure);
    http->probe_failure = failure ? must(strdup(failure)) : NULL;
    http->probed_at = clock_now();
    http->probing = false;
}

/* It does not queue: a busy replica is still a working one. */
static void spawn_probe(void *argument)
{
    struct http_server *http = argument;
    sbx_command *command = must(sbx_command_new_script(http->server->options.shell, ":"));
    sbx_command_capture(command, 1024, 0);
    sbx_command_set_timeout(command, 10 * SECOND);
    http->probe = sbx_pool_spawn(http->server->pool, command, &http->probe_error);
    sbx_command_free(command);
}

static bool is_ready(const sbx_process *process, const struct watch *watch)
{
    return process && watch_got(watch, sbx_process_fd(process));
}

void probe_prepare(struct http_server *http, struct watch *watch)
{
    if (!http->prober.busy && http->probe)
        watch_add(watch, sbx_process_fd(http->probe), POLLIN);
    if (http->last_probe)
        watch_add(watch, sbx_process_fd(http->last_probe), POLLIN);
}

void probe_step(struct http_server *http, const struct watch *watch)
{
    if (is_ready(http->last_probe, watch)) {
        sbx_process_free(http->last_probe);
        http->last_probe = NULL;
    }
    if (!http->probing || !worker_idle(&http->prober))
        return;
    if (!http->probe) {
        note_probe(http, sbx_error_message(http->probe_error));
        return;
    }
    const sbx_report *report = is_ready(http->probe, watch) ? sbx_process_step(http->probe) : NULL;
    if (!report)
        return;
    const char *why = sbx_report_message(report);
    if (sbx_report_exit_code(report) == 0)
        note_probe(http, NULL);
    else
        note_probe(http, why ? why : "the shell failed");
    sbx_process_free(http->last_probe);
    http->last_probe = http->probe;
    http->probe = NULL;
    http->server->fill_at = clock_now();
}

void probe_stop(struct http_server *http)
{
    worker_wait(&http->prober);
    sbx_process_free(http->probe);
    sbx_process_free(http->last_probe);
    sbx_error_free(http->probe_error);
}

enum MHD_Result serve_readiness(struct exchange *exchange)
{
    struct http_server *http = exchange->http;
    if (http->closes_at != NEVER)
        return exchange_reply(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain", "draining\n");
    bool is_stale = !http->probed_at || clock_now() - http->probed_at > PROBE_LIFE;
    if (is_stale && !http->probing) {
        http->probing = true;
        server_offload(http->server, &http->prober, spawn_probe, http);
    }
    exchange->awaits_probe = http->probing;
    if (exchange->awaits_probe)
        return exchange_suspend(exchange);
    return exchange_reply(
        exchange, http->probe_failure ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, "text/plain",
        http->probe_failure ? "no sandbox starts; see the log\n" : "ready\n");
}
