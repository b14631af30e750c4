/* Readiness, metrics and the log. None of them holds a command, its output or a token. */
#include "door.h"

#include "../printable.h"

#include <inttypes.h>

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
    const struct door *door = exchange->door;
    const struct server *server = door->server;
    cleanup_text char *text = NULL;
    size_t size, sessions = 0;
    FILE *out = must(open_memstream(&text, &size));
    declare(out, "http_responses_total", "counter", "Responses, by status.");
    for (unsigned status = 1; status < STATUSES; status++)
        if (door->responses[status])
            fprintf(out, "sbx_http_responses_total{status=\"%u\"} %" PRIu64 "\n", status,
                    door->responses[status]);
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
    gauge(out, "http_connections", "Open connections.", door->visitor_count);
    fclose(out);
    return exchange_reply(exchange, MHD_HTTP_OK, "text/plain; version=0.0.4", must(text));
}

static json_object *entry(const char *level, const char *event)
{
    json_object *line = must(json_object_new_object());
    char moment[32];
    struct tm parts;
    strftime(moment, sizeof moment, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    put_text(line, "time", moment);
    put_text(line, "level", level);
    put_text(line, "event", event);
    return line;
}

static char *finish_entry(json_object *line)
{
    char *text = format("%s", json_object_to_json_string_ext(line, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(line);
    return text;
}

static void emit(json_object *line)
{
    cleanup_text char *text = finish_entry(line);
    log_line(text);
}

char *log_notice(const char *text)
{
    json_object *line = entry("error", "log lines dropped");
    put_text(line, "detail", text);
    return finish_entry(line);
}

void log_event(const char *level, const char *event, const char *detail)
{
    json_object *line = entry(level, event);
    if (detail)
        put_text(line, "detail", detail);
    emit(line);
}

/* A path that is not ours may be anything, a token in the wrong place included. */
void log_exchange(const struct exchange *exchange)
{
    if (!equal(exchange->path, "/mcp"))
        return;
    json_object *line = entry("info", "request");
    put_text(line, "client", exchange->visitor->address);
    cleanup_text char *method = must(printable(exchange->method, strlen(exchange->method)));
    put_text(line, "method", method);
    put_number(line, "status", exchange->status);
    put_number(line, "ms", (int64_t)((now() - exchange->began) / 1000));
    if (exchange->token)
        put_number(line, "token_line", (int64_t)exchange->token->line);
    emit(line);
}
