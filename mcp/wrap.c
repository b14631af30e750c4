/* The relay to a wrapped server, and its restarts. */
#include "wrap.h"

#include "incoming.h"
#include "stderr_log.h"
#include "wrap/forward.h"

#include <fcntl.h>
#include <unistd.h>

#define REINITIALIZE_ID "sbx-initialize-again"
#define FIRST_BACK_OFF (SECOND / 10)
#define COOL_DOWN (60 * SECOND)
#define BACKLOG_MAX (8 * MIB)
enum { DEATHS_MAX = 5 };

static void say(const char *subject, const char *text)
{
    cleanup_free char *line = format("sbx-mcp: %s%s", subject, text);
    log_line(line);
}

/* Answers every open request. `violations` makes that the -32005 error. */
static void fail_open(struct wrapper *wrapper, const char *why, json_object *violations)
{
    while (wrapper->open.count) {
        cleanup_json json_object *id = requests_take_oldest(&wrapper->open);
        rpc_send(wrapper->client, violations ? rpc_violation(id, violations)
                                             : rpc_error(id, RPC_INTERNAL_ERROR, why, NULL));
    }
    writer_close(&wrapper->held);
}

static void note_death(struct wrapper *wrapper, const char *why, json_object *violations)
{
    free(wrapper->last_death);
    wrapper->last_death = format("The wrapped server %s", why);
    if (!wrapper->closing)
        say("the wrapped server ", why);
    fail_open(wrapper, wrapper->last_death, violations);
    writer_close(&wrapper->input);
    reader_close(&wrapper->output);
    reader_close(&wrapper->errors);
    wrapper->deaths++;
    wrapper->start_at =
        clock_now() +
        (wrapper->deaths >= DEATHS_MAX ? COOL_DOWN : FIRST_BACK_OFF << (wrapper->deaths - 1));
}

/* Makes a pipe to one of the server's streams. Returns our end, or -1. */
static int connect_stream(sbx_command *command, int stream, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int ours = stream == STDIN_FILENO ? ends[1] : ends[0];
    *theirs = stream == STDIN_FILENO ? ends[0] : ends[1];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    sbx_command_set_stream(command, stream, *theirs);
    return ours;
}

static void start(struct wrapper *wrapper)
{
    cleanup_api_error sbx_error *error = NULL;
    int theirs[] = {-1, -1, -1};
    sbx_command *command = must(sbx_command_new((const char *const *)wrapper->argv));
    sbx_command_follow_violations(command);
    wrapper->input.fd = connect_stream(command, STDIN_FILENO, &theirs[0]);
    wrapper->output.fd = connect_stream(command, STDOUT_FILENO, &theirs[1]);
    wrapper->errors.fd = connect_stream(command, STDERR_FILENO, &theirs[2]);
    bool connected = theirs[0] >= 0 && theirs[1] >= 0 && theirs[2] >= 0;
    if (connected)
        wrapper->process = sbx_pool_spawn(wrapper->pool, command, &error);
    for (size_t i = 0; i < COUNT(theirs); i++)
        if (theirs[i] >= 0)
            close(theirs[i]);
    sbx_command_free(command);
    if (!wrapper->process) {
        cleanup_free char *why = format("could not start: %s",
                                        error ? sbx_error_message(error) : "no pipe could be made");
        note_death(wrapper, why, NULL);
        return;
    }
    wrapper->reinitializing = wrapper->initialized;
    if (wrapper->reinitializing)
        writer_add(&wrapper->input, wrapper->greeting[0], strlen(wrapper->greeting[0]));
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

static void remember(char **slot, char *text)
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

static void note_client_message(struct wrapper *wrapper, struct json_span message)
{
    struct json_span method, id, params;
    span_members(message,
                 (struct span_field[]){{"method", &method}, {"id", &id}, {"params", &params}, {0}});
    cleanup_json json_object *request = span_is(method, '"') ? incoming_id(id) : NULL;
    bool initializes = span_equals(method, "initialize");
    if (request)
        requests_open(&wrapper->open, request, initializes);
    if (request && initializes) {
        wrapper->initialized = false;
        remember(&wrapper->greeting[0],
                 format("%.*s\"" REINITIALIZE_ID "\"%.*s", (int)(id.start - message.start),
                        message.start, (int)(message.end - id.end), id.end));
    } else if (span_equals(method, "notifications/initialized")) {
        remember(&wrapper->greeting[1], must(strndup(message.start, span_length(message))));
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

static void receive(void *state, const char *line, size_t length)
{
    struct wrapper *wrapper = state;
    struct json_span whole = {0};
    size_t values;
    /* What is not JSON is for the server to refuse. */
    if (line)
        incoming_check(line, length, &whole, &values);
    const char *refusal = line ? reason_to_refuse(wrapper, whole) : LINE_TOO_LONG_TEXT;
    if (refusal) {
        cleanup_json json_object *id = incoming_id(span_member(whole, "id"));
        rpc_send(wrapper->client, rpc_error(id, RPC_INVALID_REQUEST, refusal, NULL));
        return;
    }
    for (struct json_span message = {0}; next_message(whole, &message);)
        note_client_message(wrapper, message);
    if (wrapper->process || wrapper->open.count)
        writer_add(wrapper->process && !wrapper->reinitializing ? &wrapper->input : &wrapper->held,
                   line, length);
    if (!wrapper->process && wrapper->deaths >= DEATHS_MAX && clock_now() < wrapper->start_at) {
        cleanup_free char *why =
            format("%s It has died %u times in a row, and is not restarted for a minute.",
                   wrapper->last_death, wrapper->deaths);
        fail_open(wrapper, why, NULL);
    }
}

static void release_held(struct wrapper *wrapper)
{
    size_t size = writer_backlog(&wrapper->held);
    if (size)
        writer_add(&wrapper->input, writer_pending(&wrapper->held), size - 1);
    writer_close(&wrapper->held);
}

/* The keeper tells of a violation before the server sees its call fail, so none arrives late. */
static void gather_violations(struct wrapper *wrapper)
{
    sbx_process_step(wrapper->process);
    cleanup_free char *text = sbx_process_take_violations(wrapper->process);
    cleanup_json json_object *fresh = text ? json_tokener_parse(text) : NULL;
    for (size_t i = 0; i < json_length(fresh); i++) {
        json_object *violation = json_object_array_get_idx(fresh, i);
        cleanup_free char *line = violation_text(violation);
        bool known = false;
        for (size_t j = 0; j < json_length(wrapper->violations); j++) {
            cleanup_free char *other =
                violation_text(json_object_array_get_idx(wrapper->violations, j));
            known |= equal(line, other);
        }
        if (!wrapper->open.count) {
            say("", line);
        } else if (!known && json_length(wrapper->violations) < 16) {
            /* The server chooses which answer carries it, and so could keep it from the client. */
            say("", line);
            wrapper->violations =
                wrapper->violations ? wrapper->violations : must(json_object_new_array());
            put(wrapper->violations, NULL, json_object_get(violation));
        }
    }
}

/* Returns whether the message answers an open request. */
static bool take_response(struct wrapper *wrapper, struct json_span message)
{
    struct json_span method, id, result;
    span_members(message,
                 (struct span_field[]){{"method", &method}, {"id", &id}, {"result", &result}, {0}});
    cleanup_json json_object *request = method.start ? NULL : incoming_id(id);
    bool initializes;
    if (!requests_close(&wrapper->open, request, &initializes))
        return false;
    if (initializes)
        wrapper->initialized = span_is(result, '{');
    else
        wrapper->deaths = 0;
    return true;
}

static void pass_message(struct wrapper *wrapper, struct json_span message)
{
    struct line_writer *out = wrapper->client;
    json_object *violations = take_response(wrapper, message) ? wrapper->violations : NULL;
    if (!forward_message(out, message, violations)) {
        cleanup_json json_object *id = incoming_id(span_member(message, "id"));
        cleanup_json json_object *error = rpc_error(
            id, RPC_INTERNAL_ERROR,
            "The wrapped server's answer repeats a key, so clients could read it differently.",
            NULL);
        const char *text = must((void *)json_object_to_json_string(error));
        writer_add_bytes(out, text, strlen(text));
    } else if (violations) {
        json_object_put(violations);
        wrapper->violations = NULL;
    }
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
    if (!next_message(whole, &message) || !span_member(message, "jsonrpc").start)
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
        if (wrapper->greeting[1])
            writer_add(&wrapper->input, wrapper->greeting[1], strlen(wrapper->greeting[1]));
    } else {
        pass_line(wrapper, line, length, whole);
    }
}

static bool read_errors(struct wrapper *wrapper)
{
    char *line;
    size_t length;
    bool got = reader_fill(&wrapper->errors);
    for (enum line found; (found = reader_next(&wrapper->errors, &line, &length)) != LINE_NONE;)
        if (found == LINE_READY)
            forward_to_log(line, length);
        else
            say("the wrapped server ", "wrote a line of over 256 KiB to standard error; dropped");
    return got;
}

static bool read_output(struct wrapper *wrapper)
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

static void note_end(struct wrapper *wrapper, const sbx_report *report)
{
    cleanup_free char *json = must(sbx_report_to_json(report));
    cleanup_json json_object *parsed = must(json_tokener_parse(json));
    json_object *violations = json_member(parsed, "violations");
    const char *message = sbx_report_message(report);
    cleanup_free char *why = format("ended with code %d%s%s.", sbx_report_exit_code(report),
                                    message ? ": " : "", message ? message : "");
    for (size_t i = 0; sbx_report_note(report, i); i++)
        add_line(&why, sbx_report_note(report, i));
    while (read_output(wrapper))
        continue;
    while (read_errors(wrapper))
        continue;
    note_death(wrapper, why,
               sbx_report_outcome(report) == SBX_VIOLATION && json_length(violations) ? violations
                                                                                      : NULL);
    sbx_process_free(wrapper->process);
    json_object_put(wrapper->violations);
    wrapper->process = NULL;
    wrapper->violations = NULL;
}

static void prepare(void *state, struct watch *watch)
{
    struct wrapper *wrapper = state;
    if (!wrapper->process) {
        watch_until(watch, wrapper->open.count ? wrapper->start_at : NEVER);
        return;
    }
    watch_add(watch, sbx_process_fd(wrapper->process), POLLIN);
    watch_add(watch, writer_backlog(&wrapper->input) ? wrapper->input.fd : -1, POLLOUT);
    watch_add(watch, writer_backlog(wrapper->client) < BACKLOG_MAX ? wrapper->output.fd : -1,
              POLLIN);
    /* If nobody reads the log, the server waits as it would outside. */
    watch_add(watch, log_is_behind() ? -1 : wrapper->errors.fd, POLLIN);
}

static void step(void *state, const struct watch *watch)
{
    struct wrapper *wrapper = state;
    (void)watch;
    if (!wrapper->process && wrapper->open.count && clock_now() >= wrapper->start_at)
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
        note_end(wrapper, report);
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
    if (wrapper->process && !wrapper->reinitializing && !writer_backlog(&wrapper->input) &&
        !writer_backlog(&wrapper->held))
        writer_close(&wrapper->input);
    return wrapper->process || wrapper->open.count;
}

static void stop(void *state)
{
    struct wrapper *wrapper = state;
    sbx_process_free(wrapper->process);
    read_errors(wrapper);
    writer_close(&wrapper->input);
    writer_close(&wrapper->held);
    reader_close(&wrapper->output);
    reader_close(&wrapper->errors);
    while (wrapper->open.count)
        json_object_put(requests_take_oldest(&wrapper->open));
    json_object_put(wrapper->violations);
    free(wrapper->greeting[0]);
    free(wrapper->greeting[1]);
    free(wrapper->last_death);
}

const struct service wrapper_service = {receive, prepare, step, full, busy, stop};
