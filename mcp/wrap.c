/* The relay to a wrapped server, and its restarts. */
#include "wrap.h"

#include <fcntl.h>
#include <unistd.h>

#define REGREETING_ID "sbx-initialize-again"
#define FIRST_BACK_OFF (SECOND / 10)
#define COOL_DOWN (60 * SECOND)
#define BACKLOG_MAX (8 * MIB)
enum { DEATHS_MAX = 5 };

/* Answers every open request. `violations` makes that the -32005 error. */
static void fail_open(struct wrapper *wrapper, const char *why, json_object *violations)
{
    for (size_t i = 0; i < list_length(wrapper->open); i++) {
        json_object *id = member(json_object_array_get_idx(wrapper->open, i), "id");
        rpc_send(wrapper->client, violations ? rpc_violation(id, violations)
                                             : rpc_error(id, RPC_INTERNAL_ERROR, why, NULL));
    }
    json_object_array_del_idx(wrapper->open, 0, list_length(wrapper->open));
    writer_close(&wrapper->held);
}

static void note_death(struct wrapper *wrapper, const char *why, json_object *violations)
{
    free(wrapper->last_death);
    wrapper->last_death = format("The wrapped server %s", why);
    if (!wrapper->closing)
        fprintf(stderr, "sbx-mcp: the wrapped server %s\n", why);
    fail_open(wrapper, wrapper->last_death, violations);
    writer_close(&wrapper->input);
    reader_close(&wrapper->output);
    wrapper->deaths++;
    wrapper->start_at =
        now() +
        (wrapper->deaths >= DEATHS_MAX ? COOL_DOWN : FIRST_BACK_OFF << (wrapper->deaths - 1));
}

static void start(struct wrapper *wrapper)
{
    cleanup_error sbx_error *error = NULL;
    int to[2] = {-1, -1}, from[2] = {-1, -1};
    sbx_command *command = must(sbx_command_new((const char *const *)wrapper->argv));
    if (pipe2(to, O_CLOEXEC) == 0 && pipe2(from, O_CLOEXEC) == 0) {
        sbx_command_set_stream(command, STDIN_FILENO, to[0]);
        sbx_command_set_stream(command, STDOUT_FILENO, from[1]);
        sbx_command_follow_violations(command);
        wrapper->process = sbx_pool_spawn(wrapper->pool, command, &error);
        fcntl(to[1], F_SETFL, O_NONBLOCK);
        fcntl(from[0], F_SETFL, O_NONBLOCK);
        close(from[1]);
    }
    if (to[0] >= 0)
        close(to[0]);
    sbx_command_free(command);
    wrapper->input.fd = to[1];
    wrapper->output.fd = from[0];
    if (!wrapper->process) {
        cleanup_text char *why = format("could not start: %s",
                                        error ? sbx_error_message(error) : "no pipe could be made");
        note_death(wrapper, why, NULL);
    } else if ((wrapper->regreeting = wrapper->greeted)) {
        writer_add(&wrapper->input, wrapper->greeting[0], strlen(wrapper->greeting[0]));
    }
}

void wrapper_init(struct wrapper *wrapper, sbx_pool *pool, char **argv, struct line_writer *client)
{
    *wrapper = (struct wrapper){.pool = pool,
                                .argv = argv,
                                .client = client,
                                .input.fd = -1,
                                .held.fd = -1,
                                .output = {.fd = -1, .limit = 4 * LINE_LIMIT},
                                .open = must(json_object_new_array())};
    start(wrapper);
}

/* Forgets an open request, and returns it. */
static json_object *close_request(struct wrapper *wrapper, json_object *id)
{
    for (size_t i = 0; i < list_length(wrapper->open); i++) {
        json_object *request = json_object_array_get_idx(wrapper->open, i);
        if (json_object_equal(member(request, "id"), id)) {
            json_object_get(request);
            json_object_array_del_idx(wrapper->open, i, 1);
            return request;
        }
    }
    return NULL;
}

static void remember(char **slot, char *text)
{
    free(*slot);
    *slot = text;
}

static void note_client_message(struct wrapper *wrapper, json_object *message)
{
    const char *method = member_text(message, "method");
    if (method && rpc_is_id(member(message, "id"))) {
        json_object *request = put_object(wrapper->open, NULL);
        put(request, "id", json_object_get(member(message, "id")));
        put_text(request, "method", method);
    }
    if (equal(method, "notifications/cancelled"))
        json_object_put(close_request(wrapper, member(member(message, "params"), "requestId")));
    if (equal(method, "initialize")) {
        put_text(message, "id", REGREETING_ID);
        wrapper->greeted = false;
    }
    bool first = equal(method, "initialize");
    if (first || equal(method, "notifications/initialized"))
        remember(&wrapper->greeting[!first],
                 must(strdup(json_object_to_json_string_ext(message, JSON_C_TO_STRING_PLAIN))));
}

static void receive(void *state, const char *line, size_t length)
{
    struct wrapper *wrapper = state;
    cleanup_json json_object *message = NULL;
    const char *problem;
    if (!line) {
        rpc_send(wrapper->client,
                 rpc_error(NULL, RPC_INVALID_REQUEST,
                           "Invalid request: the line is longer than the limit of 16 MiB", NULL));
        return;
    }
    rpc_parse(line, length, &message, &problem);
    for (size_t i = 0; i < list_length(message); i++)
        note_client_message(wrapper, json_object_array_get_idx(message, i));
    note_client_message(wrapper, message);
    if (wrapper->process || list_length(wrapper->open))
        writer_add(wrapper->process && !wrapper->regreeting ? &wrapper->input : &wrapper->held,
                   line, length);
    if (!wrapper->process && wrapper->deaths >= DEATHS_MAX && now() < wrapper->start_at) {
        cleanup_text char *why =
            format("%s It has died %u times in a row, and is not restarted for a minute.",
                   wrapper->last_death, wrapper->deaths);
        fail_open(wrapper, why, NULL);
    }
}

static void release_held(struct wrapper *wrapper)
{
    size_t size = writer_backlog(&wrapper->held);
    if (size)
        writer_add(&wrapper->input, wrapper->held.held.data + wrapper->held.held.start, size - 1);
    writer_close(&wrapper->held);
}

/* The keeper tells of a violation before the server sees its call fail, so none arrives late. */
static void gather_violations(struct wrapper *wrapper)
{
    sbx_process_step(wrapper->process);
    cleanup_text char *text = sbx_process_take_violations(wrapper->process);
    cleanup_json json_object *fresh = text ? json_tokener_parse(text) : NULL;
    for (size_t i = 0; i < list_length(fresh); i++) {
        json_object *violation = json_object_array_get_idx(fresh, i);
        cleanup_text char *line = violation_text(violation);
        bool known = false;
        for (size_t j = 0; j < list_length(wrapper->violations); j++) {
            cleanup_text char *other =
                violation_text(json_object_array_get_idx(wrapper->violations, j));
            known |= equal(line, other);
        }
        if (!list_length(wrapper->open)) {
            fprintf(stderr, "sbx-mcp: %s\n", line);
        } else if (!known && list_length(wrapper->violations) < 16) {
            wrapper->violations =
                wrapper->violations ? wrapper->violations : must(json_object_new_array());
            put(wrapper->violations, NULL, json_object_get(violation));
        }
    }
}

static void attach_violations(struct wrapper *wrapper, json_object *response)
{
    json_object *result = member(response, "result"), *error = member(response, "error");
    json_object *content = member(result, "content"), *meta = member(result, "_meta");
    cleanup_text char *text =
        member_text(error, "message") ? must(strdup(member_text(error, "message"))) : NULL;
    for (size_t i = 0; i < list_length(wrapper->violations); i++) {
        cleanup_text char *line = violation_text(json_object_array_get_idx(wrapper->violations, i));
        add_line(&text, line);
    }
    if (json_object_is_type(content, json_type_array))
        put_text_block(content, text);
    if (json_object_is_type(error, json_type_object))
        put_text(error, "message", text);
    if (json_object_is_type(result, json_type_object))
        put(json_object_is_type(meta, json_type_object) ? meta : put_object(result, "_meta"),
            "sbx/violations", json_object_get(wrapper->violations));
    json_object_put(wrapper->violations);
    wrapper->violations = NULL;
}

static bool take_response(struct wrapper *wrapper, json_object *message)
{
    cleanup_json json_object *request =
        member(message, "method") ? NULL : close_request(wrapper, member(message, "id"));
    if (equal(member_text(request, "method"), "initialize"))
        wrapper->greeted = member(message, "result") != NULL;
    else if (request)
        wrapper->deaths = 0;
    return request != NULL;
}

static void take_server_line(struct wrapper *wrapper, const char *line, size_t length)
{
    cleanup_json json_object *message = NULL;
    const char *problem;
    rpc_parse(line, length, &message, &problem);
    if (!member(list_length(message) ? json_object_array_get_idx(message, 0) : message,
                "jsonrpc")) {
        fprintf(stderr, "%s\n", line);
    } else if (wrapper->regreeting && equal(member_text(message, "id"), REGREETING_ID)) {
        wrapper->regreeting = false;
        if (wrapper->greeting[1])
            writer_add(&wrapper->input, wrapper->greeting[1], strlen(wrapper->greeting[1]));
    } else if (take_response(wrapper, message) && wrapper->violations) {
        attach_violations(wrapper, message);
        rpc_send(wrapper->client, json_object_get(message));
    } else {
        for (size_t i = 0; i < list_length(message); i++)
            take_response(wrapper, json_object_array_get_idx(message, i));
        writer_add(wrapper->client, line, length);
        writer_flush(wrapper->client);
    }
}

static bool hear_server(struct wrapper *wrapper)
{
    char *line;
    size_t length;
    bool got = reader_fill(&wrapper->output);
    gather_violations(wrapper);
    for (enum line found; (found = reader_next(&wrapper->output, &line, &length)) != LINE_NONE;)
        if (found == LINE_READY)
            take_server_line(wrapper, line, length);
        else
            fail_open(wrapper, "The wrapped server wrote a line longer than the limit of 64 MiB.",
                      NULL);
    return got;
}

static void bury(struct wrapper *wrapper, const sbx_report *report)
{
    cleanup_text char *json = must(sbx_report_to_json(report));
    cleanup_json json_object *parsed = must(json_tokener_parse(json));
    json_object *violations = member(parsed, "violations");
    const char *message = sbx_report_message(report);
    cleanup_text char *why = format("ended with code %d%s%s.", sbx_report_exit_code(report),
                                    message ? ": " : "", message ? message : "");
    for (size_t i = 0; sbx_report_note(report, i); i++)
        add_line(&why, sbx_report_note(report, i));
    while (hear_server(wrapper))
        continue;
    note_death(wrapper, why,
               sbx_report_outcome(report) == SBX_VIOLATION && list_length(violations) ? violations
                                                                                      : NULL);
    sbx_process_free(wrapper->process);
    json_object_put(wrapper->violations);
    wrapper->process = NULL;
    wrapper->violations = NULL;
}

static void prepare(void *state, struct waits *waits)
{
    struct wrapper *wrapper = state;
    if (!wrapper->process) {
        waits_until(waits, list_length(wrapper->open) ? wrapper->start_at : NEVER);
        return;
    }
    waits_add(waits, sbx_process_fd(wrapper->process), POLLIN);
    waits_add(waits, writer_backlog(&wrapper->input) ? wrapper->input.fd : -1, POLLOUT);
    waits_add(waits, writer_backlog(wrapper->client) < BACKLOG_MAX ? wrapper->output.fd : -1,
              POLLIN);
}

static void step(void *state, const struct waits *waits)
{
    struct wrapper *wrapper = state;
    (void)waits;
    if (!wrapper->process && list_length(wrapper->open) && now() >= wrapper->start_at)
        start(wrapper);
    if (!wrapper->process)
        return;
    if (writer_backlog(wrapper->client) < BACKLOG_MAX)
        hear_server(wrapper);
    if (!wrapper->regreeting)
        release_held(wrapper);
    writer_flush(&wrapper->input);
    const sbx_report *report = sbx_process_step(wrapper->process);
    if (report)
        bury(wrapper, report);
}

static bool full(void *state)
{
    struct wrapper *wrapper = state;
    return writer_backlog(&wrapper->input) + writer_backlog(&wrapper->held) > BACKLOG_MAX;
}

/* The end of input is passed on, so that the server can save what it must. */
static bool busy(void *state)
{
    struct wrapper *wrapper = state;
    wrapper->closing = true;
    if (wrapper->process && !wrapper->regreeting && !writer_backlog(&wrapper->input) &&
        !writer_backlog(&wrapper->held))
        writer_close(&wrapper->input);
    return wrapper->process || list_length(wrapper->open);
}

static void stop(void *state)
{
    struct wrapper *wrapper = state;
    sbx_process_free(wrapper->process);
    writer_close(&wrapper->input);
    writer_close(&wrapper->held);
    reader_close(&wrapper->output);
    json_object_put(wrapper->open);
    json_object_put(wrapper->violations);
    free(wrapper->greeting[0]);
    free(wrapper->greeting[1]);
    free(wrapper->last_death);
}

const struct service wrapper_service = {receive, prepare, step, full, busy, stop};
