/* Serves /readyz, by running an empty command in a sandbox. */
#include "http_server.h"

/* /readyz needs no token, so a result is used again for this long, to keep its cost bounded. */
#define PROBE_LIFE (2 * SECOND)

/* `failure` is NULL if the probe has succeeded. */
static void finish_probe(struct readiness_probe *probe, const char *failure)
{
    if (failure && !equal(failure, probe->failure))
        log_event("error", "not ready", failure);
    free(probe->failure);
    probe->failure = NULL;
    if (failure)
        probe->failure = must(strdup(failure));
    probe->ended_at = clock_now();
    probe->running = false;
}

/* The probe does not queue behind calls, since a busy replica is still a working one. */
static void spawn_probe(void *argument)
{
    struct http_server *http = argument;
    sbx_command *command = must(sbx_command_new_script(http->server->options.shell, ":"));
    sbx_command_capture(command, 1024, 0);
    sbx_command_set_timeout(command, 10 * SECOND);
    http->probe.process = sbx_pool_spawn(http->server->pool, command, &http->probe.error);
    sbx_command_free(command);
}

void probe_prepare(struct http_server *http, struct watch *watch)
{
    const struct readiness_probe *probe = &http->probe;
    if (!probe->worker.busy && probe->process)
        watch_add(watch, sbx_process_fd(probe->process), POLLIN);
    if (probe->previous)
        watch_add(watch, sbx_process_fd(probe->previous), POLLIN);
}

static const char *failure_in(const sbx_report *report)
{
    if (sbx_report_exit_code(report) == 0)
        return NULL;
    return text_or(sbx_report_message(report), "the shell failed");
}

void probe_step(struct http_server *http, const struct watch *watch)
{
    struct readiness_probe *probe = &http->probe;
    if (probe->previous && watch_got(watch, sbx_process_fd(probe->previous))) {
        sbx_process_free(probe->previous);
        probe->previous = NULL;
    }
    if (!probe->running || !worker_idle(&probe->worker))
        return;
    if (!probe->process) {
        finish_probe(probe, sbx_error_message(probe->error));
        return;
    }
    if (!watch_got(watch, sbx_process_fd(probe->process)))
        return;
    const sbx_report *report = sbx_process_step(probe->process);
    if (!report)
        return;
    finish_probe(probe, failure_in(report));
    sbx_process_free(probe->previous);
    probe->previous = probe->process;
    probe->process = NULL;
    /* The probe may have used up a sandbox that was made ahead of time. */
    http->server->fill_at = clock_now();
}

void probe_stop(struct http_server *http)
{
    struct readiness_probe *probe = &http->probe;
    worker_wait(&probe->worker);
    sbx_process_free(probe->process);
    sbx_process_free(probe->previous);
    sbx_error_free(probe->error);
}

enum MHD_Result serve_readiness(struct exchange *exchange)
{
    struct http_server *http = exchange->http;
    struct readiness_probe *probe = &http->probe;
    if (http->closes_at != NEVER)
        return exchange_reply(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain", "draining\n");
    bool is_stale = !probe->ended_at || clock_now() - probe->ended_at > PROBE_LIFE;
    if (is_stale && !probe->running) {
        probe->running = true;
        server_offload(http->server, &probe->worker, spawn_probe, http);
    }
    exchange->awaits_probe = probe->running;
    if (exchange->awaits_probe)
        return exchange_suspend(exchange);
    if (probe->failure)
        return exchange_reply(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain",
                              "no sandbox starts; see the log\n");
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain", "ready\n");
}
