/* Serves /readyz, by running an empty command in a sandbox. */
#include "door.h"

/* Anybody may ask, so an answer is used again for this long. */
#define PROBE_LIFE (2 * SECOND)

static void note_probe(struct door *door, const char *failure)
{
    if (failure && !equal(failure, door->probe_failure))
        log_event("error", "not ready", failure);
    free(door->probe_failure);
    door->probe_failure = failure ? must(strdup(failure)) : NULL;
    door->probed_at = now();
    door->probing = false;
}

/* It does not queue: a busy replica is still a working one. */
static void spawn_probe(void *argument)
{
    struct door *door = argument;
    sbx_command *command = must(sbx_command_new_script(door->server->options.shell, ":"));
    sbx_command_capture(command, 1024, 0);
    sbx_command_set_timeout(command, 10 * SECOND);
    door->probe = sbx_pool_spawn(door->server->pool, command, &door->probe_error);
    sbx_command_free(command);
}

static size_t watch_process(struct waits *waits, sbx_process *process)
{
    return process ? waits_add(waits, sbx_process_fd(process), POLLIN) : 0;
}

void probe_prepare(struct door *door, struct waits *waits)
{
    door->probe_ticket = door->prober.busy ? 0 : watch_process(waits, door->probe);
    door->last_probe_ticket = watch_process(waits, door->last_probe);
}

void probe_step(struct door *door, const struct waits *waits)
{
    if (waits_got(waits, door->last_probe_ticket)) {
        sbx_process_free(door->last_probe);
        door->last_probe = NULL;
    }
    if (!door->probing || !worker_idle(&door->prober))
        return;
    if (!door->probe) {
        note_probe(door, sbx_error_message(door->probe_error));
        return;
    }
    const sbx_report *report =
        waits_got(waits, door->probe_ticket) ? sbx_process_step(door->probe) : NULL;
    if (!report)
        return;
    const char *why = sbx_report_message(report);
    if (sbx_report_exit_code(report) == 0)
        note_probe(door, NULL);
    else
        note_probe(door, why ? why : "the shell failed");
    sbx_process_free(door->last_probe);
    door->last_probe = door->probe;
    door->probe = NULL;
    door->server->fill_at = now();
}

void probe_stop(struct door *door)
{
    worker_wait(&door->prober);
    sbx_process_free(door->probe);
    sbx_process_free(door->last_probe);
    sbx_error_free(door->probe_error);
}

enum MHD_Result serve_readiness(struct exchange *exchange)
{
    struct door *door = exchange->door;
    if (door->closes_at != NEVER)
        return exchange_reply(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain", "draining\n");
    bool is_stale = !door->probed_at || now() - door->probed_at > PROBE_LIFE;
    if (is_stale && !door->probing) {
        door->probing = true;
        server_offload(door->server, &door->prober, spawn_probe, door);
    }
    exchange->awaits_probe = door->probing;
    if (exchange->awaits_probe)
        return exchange_suspend(exchange);
    return exchange_reply(
        exchange, door->probe_failure ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, "text/plain",
        door->probe_failure ? "no sandbox starts; see the log\n" : "ready\n");
}
