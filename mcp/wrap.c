/* Passes messages between the client and a wrapped server, and restarts the server. */
#include "wrap.h"

#include "incoming.h"
#include "stderr_log.h"
#include "wrap/forward.h"

#include <signal.h>

#define REINITIALIZE_ID "sbx-initialize-again"
#define FIRST_BACK_OFF (SECOND / 10)
#define COOL_DOWN (60 * SECOND)
#define BACKLOG_MAX (8 * MIB)
enum { EXITS_MAX = 5, VIOLATIONS_MAX = 16, STREAMS = 3 };

static void say(const char *subject, const char *text)
{
    cleanup_free char *line = format("sbx-mcp: %s%s", subject, text);
    log_line(line);
}

/* Answers every open request. `violations` makes that the -32005 error. */
static void fail_open_requests(struct wrapper *wrapper, const char *why, json_object *violations)
{
    while (wrapper->open.count) {
        cleanup_json json_object *id = requests_take_oldest(&wrapper->open);
        if (violations)
            rpc_send(wrapper->client, rpc_violation(id, violations));
        else
            rpc_send(wrapper->client, rpc_error(id, RPC_INTERNAL_ERROR, why, NULL));
    }
    writer_close(&wrapper->held);
}

static uint64_t restart_delay(unsigned exits)
{
    if (exits >= EXITS_MAX)
        return COOL_DOWN;
    return FIRST_BACK_OFF << (exits - 1);
}

static void note_exit(struct wrapper *wrapper, const char *why, json_object *violations)
{
    free(wrapper->last_exit);
    wrapper->last_exit = format("The wrapped server %s", why);
    if (!wrapper->closing)
        say("the wrapped server ", why);
    fail_open_requests(wrapper, wrapper->last_exit, violations);
    writer_close(&wrapper->input);
    reader_close(&wrapper->output);
    reader_close(&wrapper->errors);
    wrapper->exits++;
    wrapper->start_at = clock_now() + restart_delay(wrapper->exits);
}

/* Makes a pipe to one of the server's streams. Returns the wrapper's end, or -1. */
static int connect_stream(sbx_command *command, int stream, int server_ends[STREAMS])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int own_end = ends[0];
    server_ends[stream] = ends[1];
    if (stream == STDIN_FILENO) {
        own_end = ends[1];
        server_ends[stream] = ends[0];
    }
    fcntl(own_end, F_SETFL, O_NONBLOCK);
    sbx_command_set_stream(command, stream, server_ends[stream]);
    return own_end;
}

static bool connect_streams(struct wrapper *wrapper, sbx_command *command, int server_ends[STREAMS])
{
    wrapper->input.fd = connect_stream(command, STDIN_FILENO, server_ends);
    if (wrapper->input.fd < 0)
        return false;
    wrapper->output.fd = connect_stream(command, STDOUT_FILENO, server_ends);
    if (wrapper->output.fd < 0)
        return false;
    wrapper->errors.fd = connect_stream(command, STDERR_FILENO, server_ends);
    return wrapper->errors.fd >= 0;
}

static void start(struct wrapper *wrapper)
{
    cleanup_api_error sbx_error *error = NULL;
    int server_ends[STREAMS] = {-1, -1, -1};
    sbx_command *command = must(sbx_command_new((const char *const *)wrapper->argv));
    sbx_command_follow_violations(command);
    if (connect_streams(wrapper, command, server_ends))
        wrapper->process = sbx_pool_spawn(wrapper->pool, command, &error);
    for (size_t i = 0; i < STREAMS; i++)
        fd_close(&server_ends[i]);
    sbx_command_free(command);
    if (!wrapper->process) {
        const char *cause = error ? sbx_error_message(error) : "no pipe could be made";
        cleanup_free char *why = format("could not start: %s", cause);
        note_exit(wrapper, why, NULL);
        return;
    }
    wrapper->reinitializing = wrapper->initialized;
    if (wrapper->reinitializing)
        writer_add(&wrapper->input, wrapper->initialize_request,
                   strlen(wrapper->initialize_request));
}

void wrapper_init(struct wrapper *wrapper, sbx_pool *pool, char **argv, struct line_writer *client)
{
    *wrapper = (struct wrapper){.pool = pool,
                                .argv = argv,
                                .client = client,
                                .input.fd = -1,
                                .held.fd = -1,
                                .output = {.fd = -1, .limit = 4 * LINE_LIMIT},
                                .errors = {.fd = -1, .limit = LOG_LINE_LIMIT}};
    start(wrapper);
}

static void replace_text(char **slot, char *text)
{
    free(*slot);
    *slot = text;
}

/* Moves `message`, which starts as absent, through a batch, or to a line's one message. */
static bool next_message(struct json_span line, struct json_span *message)
{
    if (span_is(line, '['))
        return span_next_item(line, message);
    if (message->start)
        return false;
    *message = line;
    return line.start != NULL;
}

/* The repeated request has an id of sbx's, so that its answer can be kept from the client. */
static char *with_own_id(struct json_span message, struct json_span id)
{
    int head = (int)(id.start - message.start);
    int tail = (int)(message.end - id.end);
    return format("%.*s\"" REINITIALIZE_ID "\"%.*s", head, message.start, tail, id.end);
}

/* Keeps track of the client's requests, and of its handshake. */
static void note_client_message(struct wrapper *wrapper, struct json_span message)
{
    struct json_span method, id, params;
    span_members(message,
                 (struct span_field[]){{"method", &method}, {"id", &id}, {"params", &params}, {0}});
    if (!span_is(method, '"'))
        return;
    cleanup_json json_object *request = incoming_id(id);
    bool initializes = span_equals(method, "initialize");
    if (request)
        requests_open(&wrapper->open, request, initializes);
    if (request && initializes) {
        wrapper->initialized = false;
        replace_text(&wrapper->initialize_request, with_own_id(message, id));
    } else if (span_equals(method, "notifications/initialized")) {
        replace_text(&wrapper->initialized_notification,
                     must(strndup(message.start, span_length(message))));
    } else if (span_equals(method, "notifications/cancelled")) {
        cleanup_json json_object *cancelled = incoming_id(span_member(params, "requestId"));
        requests_close(&wrapper->open, cancelled, &initializes);
    }
}

/* Why a line's requests could not all be kept track of, or NULL. */
static const char *reason_to_refuse(const struct wrapper *wrapper, struct json_span line)
{
    size_t count = wrapper->open.count;
    for (struct json_span message = {0}; next_message(line, &message);) {
        struct json_span method, id;
        span_members(message, (struct span_field[]){{"method", &method}, {"id", &id}, {0}});
        if (!method.start || !id.start)
            continue;
        cleanup_json json_object *known = incoming_id(id);
        if (span_is(id, '"') && !known)
            return "Invalid request: an id must be " ID_TEXT;
        count++;
        if (count > OPEN_REQUESTS_MAX)
            return "Invalid request: at most 16,384 requests can wait for the wrapped server";
    }
    return NULL;
}

static void refuse_line(struct wrapper *wrapper, struct json_span line, const char *why)
{
    cleanup_json json_object *id = incoming_id(span_member(line, "id"));
    rpc_send(wrapper->client, rpc_error(id, RPC_INVALID_REQUEST, why, NULL));
}

/* Whether the server can be given the client's messages. */
static bool is_ready(const struct wrapper *wrapper)
{
    return wrapper->process && !wrapper->reinitializing;
}

static bool is_cooling_down(const struct wrapper *wrapper)
{
    if (wrapper->process)
        return false;
    return wrapper->exits >= EXITS_MAX && clock_now() < wrapper->start_at;
}

static void receive(void *state, const char *line, size_t length)
{
    struct wrapper *wrapper = state;
    struct json_span whole = {0};
    if (!line) {
        refuse_line(wrapper, whole, LINE_TOO_LONG_TEXT);
        return;
    }
    /* A line that is not JSON leaves `whole` absent, and is for the server to refuse. */
    size_t values;
    incoming_check(line, length, &whole, &values);
    const char *refusal = reason_to_refuse(wrapper, whole);
    if (refusal) {
        refuse_line(wrapper, whole, refusal);
        return;
    }
    for (struct json_span message = {0}; next_message(whole, &message);)
        note_client_message(wrapper, message);
    if (is_ready(wrapper))
        writer_add(&wrapper->input, line, length);
    else if (wrapper->process || wrapper->open.count)
        writer_add(&wrapper->held, line, length);
    if (is_cooling_down(wrapper)) {
        cleanup_free char *why =
            format("%s It has died %u times in a row, and is not restarted for a minute.",
                   wrapper->last_exit, wrapper->exits);
        fail_open_requests(wrapper, why, NULL);
    }
}

static void release_held(struct wrapper *wrapper)
{
    writer_add_bytes(&wrapper->input, writer_pending(&wrapper->held),
                     writer_backlog(&wrapper->held));
    writer_close(&wrapper->held);
}

static bool has_violation(json_object *violations, const char *text)
{
    each_json (violation, violations) {
        cleanup_free char *other = violation_text(violation);
        if (equal(text, other))
            return true;
    }
    return false;
}

static void note_violation(struct wrapper *wrapper, json_object *violation)
{
    cleanup_free char *text = violation_text(violation);
    if (!wrapper->open.count) {
        say("", text);
        return;
    }
    if (json_length(wrapper->violations) >= VIOLATIONS_MAX)
        return;
    if (has_violation(wrapper->violations, text))
        return;
    /* It is logged too, since the server could withhold the answer that would carry it. */
    say("", text);
    if (!wrapper->violations)
        wrapper->violations = must(json_object_new_array());
    put(wrapper->violations, NULL, json_object_get(violation));
}

/* The keeper tells of a violation before the server sees its call fail, so none arrives late. */
static void gather_violations(struct wrapper *wrapper)
{
    sbx_process_step(wrapper->process);
    cleanup_free char *text = sbx_process_take_violations(wrapper->process);
    if (!text)
        return;
    cleanup_json json_object *violations = json_tokener_parse(text);
    each_json (violation, violations)
        note_violation(wrapper, violation);
}

/* Returns whether the message answers an open request. */
static bool take_response(struct wrapper *wrapper, struct json_span message)
{
    struct json_span method, id, result;
    span_members(message,
                 (struct span_field[]){{"method", &method}, {"id", &id}, {"result", &result}, {0}});
    if (method.start)
        return false;
    cleanup_json json_object *request = incoming_id(id);
    bool initializes;
    if (!requests_close(&wrapper->open, request, &initializes))
        return false;
    if (initializes)
        wrapper->initialized = span_is(result, '{');
    else
        wrapper->exits = 0;
    return true;
}

static void replace_with_error(struct wrapper *wrapper, struct json_span message)
{
    cleanup_json json_object *id = incoming_id(span_member(message, "id"));
    cleanup_json json_object *error = rpc_error(
        id, RPC_INTERNAL_ERROR,
        "The wrapped server's answer repeats a key, so clients could read it differently.", NULL);
    const char *text = must((void *)json_object_to_json_string(error));
    writer_add_bytes(wrapper->client, text, strlen(text));
}

static void pass_message(struct wrapper *wrapper, struct json_span message)
{
    json_object *violations = NULL;
    if (take_response(wrapper, message))
        violations = wrapper->violations;
    if (!forward_message(wrapper->client, message, violations)) {
        replace_with_error(wrapper, message);
        return;
    }
    if (violations)
        json_release(&wrapper->violations);
}

static void pass_line(struct wrapper *wrapper, char *line, size_t length, struct json_span whole)
{
    /* Some clients end a line at a carriage return, and would find other messages in this one. */
    for (char *at = line; at < whole.end; at++)
        if (*at == '\r')
            *at = ' ';
    const char *copied = line;
    for (struct json_span message = {0}; next_message(whole, &message); copied = message.end) {
        writer_add_bytes(wrapper->client, copied, (size_t)(message.start - copied));
        pass_message(wrapper, message);
    }
    writer_add(wrapper->client, copied, (size_t)(line + length - copied));
    writer_flush(wrapper->client);
}

/* sbx may add to each message of a batch, so their number needs a bound. */
static bool is_rpc(struct json_span whole)
{
    struct json_span message = {0};
    if (!next_message(whole, &message))
        return false;
    if (!span_member(message, "jsonrpc").start)
        return false;
    for (size_t count = 1; next_message(whole, &message); count++)
        if (count == OPEN_REQUESTS_MAX)
            return false;
    return true;
}

static void take_server_line(struct wrapper *wrapper, char *line, size_t length)
{
    struct json_span whole;
    size_t values;
    incoming_check(line, length, &whole, &values);
    if (!is_rpc(whole)) {
        forward_to_log(line, length);
    } else if (wrapper->reinitializing && span_equals(span_member(whole, "id"), REINITIALIZE_ID)) {
        wrapper->reinitializing = false;
        if (wrapper->initialized_notification)
            writer_add(&wrapper->input, wrapper->initialized_notification,
                       strlen(wrapper->initialized_notification));
    } else {
        pass_line(wrapper, line, length, whole);
    }
}

/* Reads standard error once. Returns whether it got anything. */
static bool read_errors(struct wrapper *wrapper)
{
    bool got = reader_fill(&wrapper->errors);
    for (;;) {
        char *line;
        size_t length;
        enum line found = reader_next(&wrapper->errors, &line, &length);
        if (found == LINE_NONE)
            return got;
        if (found == LINE_READY)
            forward_to_log(line, length);
        else
            say("the wrapped server ", "wrote a line of over 256 KiB to standard error; dropped");
    }
}

/* Reads standard output once. Returns whether it got anything. */
static bool read_output(struct wrapper *wrapper)
{
    bool got = reader_fill(&wrapper->output);
    gather_violations(wrapper);
    for (;;) {
        char *line;
        size_t length;
        enum line found = reader_next(&wrapper->output, &line, &length);
        if (found == LINE_NONE)
            return got;
        if (found == LINE_READY)
            take_server_line(wrapper, line, length);
        else
            fail_open_requests(
                wrapper, "The wrapped server wrote a line longer than the limit of 64 MiB.", NULL);
    }
}

static char *exit_text(const sbx_report *report)
{
    int code = sbx_report_exit_code(report);
    const char *message = sbx_report_message(report);
    char *text;
    if (message)
        text = format("ended with code %d: %s.", code, message);
    else
        text = format("ended with code %d.", code);
    for (size_t i = 0; sbx_report_note(report, i); i++)
        add_line(&text, sbx_report_note(report, i));
    return text;
}

/* The list of violations if one of them has ended the server, else NULL. */
static json_object *fatal_violations(const sbx_report *report)
{
    if (sbx_report_outcome(report) != SBX_VIOLATION)
        return NULL;
    cleanup_free char *json = must(sbx_report_to_json(report));
    cleanup_json json_object *parsed = must(json_tokener_parse(json));
    json_object *violations = json_member(parsed, "violations");
    if (!json_length(violations))
        return NULL;
    return json_object_get(violations);
}

static void take_report(struct wrapper *wrapper, const sbx_report *report)
{
    cleanup_free char *why = exit_text(report);
    cleanup_json json_object *violations = fatal_violations(report);
    /* The pipes may still hold answers, which must come before the errors for the rest. */
    while (read_output(wrapper))
        continue;
    while (read_errors(wrapper))
        continue;
    /* Nobody waits for an answer any more, but what --learn has found must still be said. */
    for (size_t i = 0; wrapper->closing && sbx_report_note(report, i); i++)
        say("", sbx_report_note(report, i));
    note_exit(wrapper, why, violations);
    sbx_process_free(wrapper->process);
    wrapper->process = NULL;
    json_release(&wrapper->violations);
}

/* A server that has ended starts again only when a request waits for it. */
static uint64_t restart_time(const struct wrapper *wrapper)
{
    if (!wrapper->open.count)
        return NEVER;
    return wrapper->start_at;
}

static void prepare(void *state, struct watch *watch)
{
    struct wrapper *wrapper = state;
    name_prepare(&wrapper->name, watch);
    if (!wrapper->process) {
        watch_until(watch, restart_time(wrapper));
        return;
    }
    watch_add(watch, sbx_process_fd(wrapper->process), POLLIN);
    if (writer_backlog(&wrapper->input))
        watch_add(watch, wrapper->input.fd, POLLOUT);
    if (writer_backlog(wrapper->client) < BACKLOG_MAX)
        watch_add(watch, wrapper->output.fd, POLLIN);
    /* If nobody reads the log, the server waits as it would outside. */
    if (!log_is_behind())
        watch_add(watch, wrapper->errors.fd, POLLIN);
}

static void step(void *state, const struct watch *watch)
{
    struct wrapper *wrapper = state;
    (void)name_step(&wrapper->name, watch);
    if (!wrapper->process && clock_now() >= restart_time(wrapper))
        start(wrapper);
    if (!wrapper->process)
        return;
    if (!log_is_behind())
        read_errors(wrapper);
    if (writer_backlog(wrapper->client) < BACKLOG_MAX)
        read_output(wrapper);
    if (!wrapper->reinitializing)
        release_held(wrapper);
    writer_flush(&wrapper->input);
    const sbx_report *report = sbx_process_step(wrapper->process);
    if (report)
        take_report(wrapper, report);
}

static size_t input_backlog(const struct wrapper *wrapper)
{
    return writer_backlog(&wrapper->input) + writer_backlog(&wrapper->held);
}

static bool full(void *state)
{
    struct wrapper *wrapper = state;
    return input_backlog(wrapper) > BACKLOG_MAX;
}

/* The end of input is passed on, so that the server can save what it must. */
static bool busy(void *state)
{
    struct wrapper *wrapper = state;
    wrapper->closing = true;
    if (is_ready(wrapper) && !input_backlog(wrapper))
        writer_close(&wrapper->input);
    return wrapper->process || wrapper->open.count;
}

/* A host that sends SIGTERM expects the server to save its state, and soon sends SIGKILL. */
static void ask_server_to_end(struct wrapper *wrapper)
{
    uint64_t deadline = clock_now() + SECOND;
    (void)sbx_process_signal(wrapper->process, SIGTERM, NULL);
    while (!sbx_process_step(wrapper->process) && clock_now() < deadline) {
        (void)fd_ready(sbx_process_fd(wrapper->process), POLLIN, 10 * MILLISECOND);
        read_errors(wrapper);
    }
}

static void stop(void *state)
{
    struct wrapper *wrapper = state;
    if (wrapper->process)
        ask_server_to_end(wrapper);
    sbx_process_free(wrapper->process);
    read_errors(wrapper);
    writer_close(&wrapper->input);
    writer_close(&wrapper->held);
    reader_close(&wrapper->output);
    reader_close(&wrapper->errors);
    while (wrapper->open.count)
        json_object_put(requests_take_oldest(&wrapper->open));
    json_object_put(wrapper->violations);
    free(wrapper->initialize_request);
    free(wrapper->initialized_notification);
    free(wrapper->last_exit);
}

const struct service wrapper_service = {
    .receive = receive, .prepare = prepare, .step = step, .full = full, .busy = busy, .stop = stop};
