/* The state machine behind a process's one pollable descriptor. */
#include "caller/run/process.h"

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

int process_watch(const sbx_process *process, int fd)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (fd < 0)
        return 0;
    return epoll_ctl(process->events, EPOLL_CTL_ADD, fd, &readable);
}

/* The keeper may hold a copy, which would keep a merely closed descriptor in the set. */
static void drop_fd(const sbx_process *process, int *fd)
{
    if (*fd >= 0)
        (void)epoll_ctl(process->events, EPOLL_CTL_DEL, *fd, NULL);
    fd_close(fd);
}

/* Returns whether the pipe may hold more. */
static bool read_output(sbx_process *process, size_t stream)
{
    char chunk[CHUNK];
    bool draining = process->state == PROCESS_DRAINING;
    if (process->outputs[stream] < 0)
        return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(process->outputs[stream], chunk, sizeof chunk));
    if (got < 0 && errno == EAGAIN && !draining)
        return false;
    if (got > 0) {
        capture_add(&process->captures[stream], chunk, (size_t)got);
        if (draining)
            process->drained[stream] += (size_t)got;
        if (process->drained[stream] <= DRAIN_MAX)
            return true;
    }
    drop_fd(process, &process->outputs[stream]);
    return false;
}

static void collect(sbx_process *process)
{
    uint64_t deadline = clock_now() + READING_A_STEP;
    bool more_output = true, more_errors = true;
    do {
        more_output = more_output && read_output(process, 0);
        more_errors = more_errors && read_output(process, 1);
    } while ((more_output || more_errors) && clock_now() < deadline);
}

/* Shut down, the channel stays readable, so the caller keeps stepping until the pipes are empty. */
static void begin_draining(sbx_process *process)
{
    input_close(&process->input, process->events);
    shutdown(process->keeper.fd, SHUT_RDWR);
    process->state = PROCESS_DRAINING;
}

static void hear_keeper(sbx_process *process)
{
    /* What has been read already would not make the descriptor readable again. */
    for (int count = 0; count < MESSAGES_A_STEP || process->keeper.in.length; count++) {
        cleanup_message struct message message = {0};
        cleanup_arena struct arena scratch = {0};
        struct violation violation = {0};
        sbx_report *report = &process->report;
        int received = channel_receive(&process->keeper, &message);
        if (received == 0)
            return;
        if (received > 0 && message.type == MSG_VIOLATION) {
            if (message_decode(&message, violation_codec, &violation, &scratch) == 0)
                violations_add(&process->violations_arena, &process->violations, &violation);
            continue;
        }
        if (received < 0 ||
            message_decode(&message, result_codec, &report->result, &report->arena) < 0)
            ending_lose_keeper(process);
        begin_draining(process);
        return;
    }
}

static void begin_reporting(sbx_process *process, bool may_wait)
{
    /* Its worker sends the session's whole queue, which may hold a later command too. */
    if (!worker_idle(&process->worker)) {
        (void)epoll_ctl(process->events, EPOLL_CTL_DEL, process->keeper.fd, NULL);
        return;
    }
    if (!plan_is_session(&process->sandbox->plan))
        process->remains = fd_duplicate(process->sandbox->keeper.pidfd);
    ending_gather(process);
    process->state = PROCESS_REPORTING;
    if (may_wait || !ending_may_wait(process)) {
        ending_report(process);
        return;
    }
    (void)epoll_ctl(process->events, EPOLL_CTL_DEL, process->keeper.fd, NULL);
    worker_start(&process->worker, process->events, ending_report, process);
}

/* From here on the descriptor is readable: for a fresh sandbox, once its keeper is gone. */
static void end(sbx_process *process)
{
    if (process->remains >= 0 && process_watch(process, process->remains) == 0)
        drop_fd(process, &process->keeper.fd);
    else
        (void)process_watch(process, process->keeper.fd);
    process->state = PROCESS_ENDED;
}

static const sbx_report *step(sbx_process *process, bool may_wait)
{
    if (process->state == PROCESS_RUNNING) {
        (void)worker_idle(&process->worker);
        input_feed(&process->input, process->events);
        collect(process);
        hear_keeper(process);
    }
    if (process->state == PROCESS_DRAINING) {
        collect(process);
        if (process->outputs[0] < 0 && process->outputs[1] < 0)
            begin_reporting(process, may_wait);
    }
    if (process->state == PROCESS_REPORTING && worker_idle(&process->worker))
        end(process);
    return process->state == PROCESS_ENDED ? &process->report : NULL;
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

static int send_order(sbx_process *process, uint32_t type, int signal)
{
    struct order order = {.signal = signal};
    struct outgoing message = {.type = type, .data = &order, .size = sizeof order};
    if (process->state != PROCESS_RUNNING)
        return 0;
    /* A socket that is writable takes so short a message at once. */
    if (!fd_ready(process->keeper.fd, POLLOUT, 0)) {
        errno = EAGAIN;
        return -1;
    }
    return channel_send_blocking(&process->keeper, &message);
}

int sbx_process_signal(sbx_process *process, int signal, sbx_error **err)
{
    if (signal <= 0 || signal >= NSIG)
        return fail(err, EINVAL, "there is no signal %d", signal);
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
    return capture_take(&process->captures[stream == STDERR_FILENO], final, size);
}

const char *sbx_process_last_line(sbx_process *process)
{
    return capture_last_line(&process->captures[0]);
}

char *sbx_process_take_violations(sbx_process *process)
{
    if (!process->violations.count)
        return NULL;
    cleanup_json json_object *list =
        violations_as_json(&process->violations, tier_table[process->sandbox->plan.tier]->name);
    process->violations = (violation_list){0};
    arena_free(&process->violations_arena);
    return json_print(list, false);
}

void process_release(sbx_process *process)
{
    input_close(&process->input, process->events);
    int *fds[] = {&process->events, &process->shell_state, &process->outputs[0],
                  &process->outputs[1], &process->remains};
    for (size_t i = 0; i < COUNT(fds); i++)
        fd_close(fds[i]);
    channel_close(&process->keeper);
    sandbox_release(process->sandbox);
    capture_free(&process->captures[0]);
    capture_free(&process->captures[1]);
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
