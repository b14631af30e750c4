/* Takes a command from its start to its report, in steps that one pollable descriptor asks for. */
#include "caller/run/process.h"

#include "caller/run/ending.h"
#include "common/base/file.h"
#include "common/base/watch.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* One step reads for no longer, since some output is slow to turn into text. */
#define READING_A_STEP MILLISECOND
/* No pipe holds more. What comes after that is from a process that was left in the background. */
#define DRAIN_MAX MIB
enum { CHUNK = 64 * 1024, MESSAGES_A_STEP = 256 };

sbx_process *process_new(struct sandbox *sandbox)
{
    sbx_process *process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (sbx_process){.sandbox = sandbox,
                             .keeper.fd = -1,
                             .events = -1,
                             .keeper_pidfd = -1,
                             .new_shell_state = -1,
                             .suspension = SUSPENSION_NONE,
                             .input = {.writer = -1, .reader = -1},
                             .outputs = {-1, -1}};
    return process;
}

int process_watch(const sbx_process *process, int fd)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (fd < 0)
        return 0;
    return epoll_ctl(process->events, EPOLL_CTL_ADD, fd, &readable);
}

static void stop_watching(const sbx_process *process, int fd)
{
    if (fd >= 0)
        (void)epoll_ctl(process->events, EPOLL_CTL_DEL, fd, NULL);
}

/* Closing alone would leave the descriptor in the epoll set while the keeper holds a copy. */
static void close_watched(const sbx_process *process, int *fd)
{
    stop_watching(process, *fd);
    fd_close(fd);
}

/* Reads one chunk, and returns whether the pipe may hold more. */
static bool read_output(sbx_process *process, size_t output)
{
    char chunk[CHUNK];
    int *reader = &process->outputs[output];
    bool draining = process->state == PROCESS_DRAINING;
    if (*reader < 0)
        return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(*reader, chunk, sizeof chunk));
    if (got <= 0) {
        /* After the result, an empty pipe is done with, even if a background process holds it. */
        bool is_empty = got < 0 && errno == EAGAIN;
        if (draining || !is_empty)
            close_watched(process, reader);
        return false;
    }
    capture_add(&process->captures[output], chunk, (size_t)got);
    if (draining)
        process->drained[output] += (size_t)got;
    if (process->drained[output] > DRAIN_MAX) {
        close_watched(process, reader);
        return false;
    }
    return true;
}

static void read_outputs(sbx_process *process)
{
    uint64_t deadline = clock_now() + READING_A_STEP;
    bool more_output = true;
    bool more_errors = true;
    do {
        if (more_output)
            more_output = read_output(process, OUTPUT_STANDARD);
        if (more_errors)
            more_errors = read_output(process, OUTPUT_ERRORS);
        if (!more_output && !more_errors)
            return;
    } while (clock_now() < deadline);
}

/* A channel that is shut down stays readable, so the caller steps until the pipes are empty. */
static void begin_draining(sbx_process *process)
{
    input_close(&process->input, process->events);
    suspension_close(&process->suspension, process->events);
    shutdown(process->keeper.fd, SHUT_RDWR);
    process->state = PROCESS_DRAINING;
}

static void take_violation(sbx_process *process, const struct message *message)
{
    cleanup_arena struct arena scratch = {0};
    struct violation violation = {0};
    if (message_decode(message, violation_codec, &violation, &scratch) == 0)
        violations_add(&process->violations_arena, &process->violations, &violation);
}

static void take_result(sbx_process *process, const struct message *message)
{
    sbx_report *report = &process->report;
    if (message_decode(message, result_codec, &report->result, &report->arena) < 0)
        ending_lose_keeper(process);
}

static int send_order(sbx_process *process, uint32_t type, int signal)
{
    struct order order = {.signal = signal};
    struct outgoing message = {.type = type, .data = &order, .size = sizeof order};
    if (process->state != PROCESS_RUNNING)
        return 0;
    /* A socket that is writable takes so short a message at once. */
    if (!fd_ready(process->keeper.fd, POLLOUT, 0))
        return fail_with(EAGAIN);
    return channel_send_blocking(&process->keeper, &message);
}

static void resume_if_in_foreground(sbx_process *process)
{
    if (suspension_step(&process->suspension, process->events))
        (void)send_order(process, MSG_RESUME, 0);
}

/* The command goes on when the caller does: with the terminal after `fg`, without it after `bg`. */
static void take_suspension(sbx_process *process, struct message *message)
{
    suspension_begin(&process->suspension, message_take_fd(message), process->events);
    resume_if_in_foreground(process);
    (void)send_order(process, MSG_SIGNAL, SIGCONT);
}

/* The result is the keeper's last message. Returns true after any other. */
static bool hear_one_message(sbx_process *process)
{
    cleanup_message struct message message = {0};
    int received = channel_receive(&process->keeper, &message);
    if (received == 0)
        return false;
    if (received > 0 && message.type == MSG_VIOLATION) {
        take_violation(process, &message);
        return true;
    }
    if (received > 0 && message.type == MSG_SUSPENDED) {
        take_suspension(process, &message);
        return true;
    }
    if (received > 0 && message.type == MSG_READY)
        return ending_take_tier(process, &message);
    if (received > 0 && message.type == MSG_STARTED) {
        process->has_started = true;
        return true;
    }
    if (received > 0 && message.type == MSG_FAILED)
        ending_take_failure(process, &message);
    else if (received > 0)
        take_result(process, &message);
    else
        ending_lose_keeper(process);
    begin_draining(process);
    return false;
}

static void hear_keeper(sbx_process *process)
{
    /* Bytes that are read already would not wake the caller again, so none may be left over. */
    for (int count = 0; count < MESSAGES_A_STEP || process->keeper.in.length; count++)
        if (!hear_one_message(process))
            return;
}

/* While a worker is busy, only its end wakes the caller: the keeper's channel is always readable.
 */
static void begin_reporting(sbx_process *process, bool may_wait)
{
    /* The worker may still be sending the session's queue, which can hold a later command too. */
    if (!worker_idle(&process->worker)) {
        stop_watching(process, process->keeper.fd);
        return;
    }
    if (!process->sandbox) {
        ending_gather_attached(process);
        process->state = PROCESS_REPORTING;
        return;
    }
    if (!plan_is_session(&process->sandbox->plan))
        process->keeper_pidfd = fd_duplicate(process->sandbox->keeper.pidfd);
    ending_gather(process);
    process->state = PROCESS_REPORTING;
    if (may_wait || !ending_may_wait(process)) {
        ending_report(process);
        return;
    }
    stop_watching(process, process->keeper.fd);
    worker_start(&process->worker, process->events, ending_report, process);
}

/* Makes the caller's descriptor readable for good: for a fresh sandbox, once its keeper is gone. */
static void finish(sbx_process *process)
{
    if (process->keeper_pidfd >= 0 && process_watch(process, process->keeper_pidfd) == 0)
        close_watched(process, &process->keeper.fd);
    else
        (void)process_watch(process, process->keeper.fd);
    process->state = PROCESS_ENDED;
}

static const sbx_report *step(sbx_process *process, bool may_wait)
{
    if (process->state == PROCESS_RUNNING) {
        /* A worker that is done keeps the descriptor readable until it is asked. */
        (void)worker_idle(&process->worker);
        input_feed(&process->input, process->events);
        read_outputs(process);
        resume_if_in_foreground(process);
        hear_keeper(process);
    }
    if (process->state == PROCESS_DRAINING) {
        read_outputs(process);
        if (process->outputs[OUTPUT_STANDARD] < 0 && process->outputs[OUTPUT_ERRORS] < 0)
            begin_reporting(process, may_wait);
    }
    if (process->state == PROCESS_REPORTING && worker_idle(&process->worker))
        finish(process);
    if (process->state != PROCESS_ENDED)
        return NULL;
    return &process->report;
}

const sbx_report *sbx_process_step(sbx_process *process)
{
    return step(process, false);
}

const sbx_report *sbx_process_wait(sbx_process *process)
{
    while (!step(process, true))
        fd_ready(process->events, POLLIN, NEVER);
    return &process->report;
}

int sbx_process_fd(const sbx_process *process)
{
    return process->events;
}

int sbx_process_signal(sbx_process *process, int signal, sbx_error **err)
{
    if (signal <= 0 || signal >= NSIG)
        return fail(err, EINVAL, "there is no signal %d", signal);
    /* EPIPE means that the command has just ended. */
    if (send_order(process, MSG_SIGNAL, signal) < 0 && errno != EPIPE)
        return fail_errno(err, "cannot signal the command");
    return 0;
}

void sbx_process_cancel(sbx_process *process)
{
    /* The keeper also takes the end of the channel for a cancellation. */
    if (send_order(process, MSG_CANCEL, 0) < 0)
        shutdown(process->keeper.fd, SHUT_WR);
}

int sbx_process_write(sbx_process *process, const void *data, size_t size, bool more,
                      sbx_error **err)
{
    if (input_add(&process->input, data, size, more, err) < 0)
        return -1;
    input_feed(&process->input, process->events);
    return 0;
}

char *sbx_process_take_output(sbx_process *process, int stream, size_t *size)
{
    bool final = process->state >= PROCESS_REPORTING;
    size_t output = stream == STDERR_FILENO ? OUTPUT_ERRORS : OUTPUT_STANDARD;
    return capture_take(&process->captures[output], final, size);
}

const char *sbx_process_last_line(sbx_process *process)
{
    return capture_last_line(&process->captures[OUTPUT_STANDARD]);
}

uint64_t sbx_process_output_id(const sbx_process *process)
{
    return process->captures[OUTPUT_STANDARD].kept_id;
}

int sbx_process_await_text(sbx_process *process, const char *text, sbx_error **err)
{
    if (capture_await(&process->captures[OUTPUT_STANDARD], text) < 0)
        return fail_memory(err);
    return 0;
}

bool sbx_process_saw_text(const sbx_process *process)
{
    return capture_saw_awaited(&process->captures[OUTPUT_STANDARD]);
}

char *sbx_process_take_violations(sbx_process *process)
{
    if (!process->violations.count)
        return NULL;
    cleanup_json json_object *list =
        violations_as_json(&process->violations, tier_table[process->sandbox->plan.tier]);
    process->violations = (violation_list){0};
    arena_free(&process->violations_arena);
    return json_print(list, false);
}

void process_release(sbx_process *process)
{
    input_close(&process->input, process->events);
    fd_close(&process->events);
    fd_close(&process->new_shell_state);
    fd_close(&process->keeper_pidfd);
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        fd_close(&process->outputs[i]);
        capture_free(&process->captures[i]);
    }
    channel_close(&process->keeper);
    sandbox_release(process->sandbox);
    arena_free(&process->violations_arena);
    arena_free(&process->report.arena);
    arena_free(&process->arena);
    free(process);
}

void sbx_process_free(sbx_process *process)
{
    if (!process)
        return;
    sbx_process_cancel(process);
    sbx_process_wait(process);
    process_release(process);
}
