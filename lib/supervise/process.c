/* The state machine behind a process's one pollable descriptor. */
#include "supervise/process.h"

#include "base/file.h"
#include "base/watch.h"
#include "plan/tiers.h"
#include "report/hints.h"

#include <signal.h>
#include <sys/epoll.h>

#define PENDING_INPUT_MAX (16 * MIB)
enum { CHUNK = 64 * 1024, READS_A_STEP = 16, EVIDENCE_SIZE = 4096 };

static int watch_fd(const sbx_process *process, int fd, uint32_t events)
{
    return fd < 0 ? 0
                  : epoll_ctl(process->events, EPOLL_CTL_ADD, fd,
                              &(struct epoll_event){.events = events});
}

/* The keeper may hold a copy, which would keep a merely closed descriptor in the set. */
static void drop_fd(const sbx_process *process, int *fd)
{
    if (*fd >= 0)
        (void)epoll_ctl(process->events, EPOLL_CTL_DEL, *fd, NULL);
    fd_close(fd);
}

static void feed(sbx_process *process)
{
    struct buf *pending = &process->pending_input;
    ssize_t wrote = 0;
    if (process->input < 0)
        return;
    while (pending->length && (wrote = write(process->input, pending->data, pending->length)) > 0)
        buf_drop(pending, (size_t)wrote);
    if (pending->length)
        (void)watch_fd(process, process->input, EPOLLOUT);
    else if (process->more_input)
        (void)epoll_ctl(process->events, EPOLL_CTL_DEL, process->input, NULL);
    else
        drop_fd(process, &process->input);
}

static void collect(sbx_process *process, int reads)
{
    char chunk[CHUNK];
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        for (int count = 0; process->outputs[i] >= 0 && count < reads; count++) {
            ssize_t got = read(process->outputs[i], chunk, sizeof chunk);
            if (got > 0)
                capture_add(&process->captures[i], chunk, (size_t)got);
            else if (got < 0 && errno == EAGAIN)
                break;
            else if (got == 0 || errno != EINTR)
                drop_fd(process, &process->outputs[i]);
        }
}

static void name_conditions(const sbx_pool *pool, sbx_report *report)
{
    report->tier = tier_traits[pool->basis.settings.tier].name;
    report->enforcement = tier_traits[pool->basis.settings.tier].kernel == KERNEL_VM
                              ? ENFORCE_VM
                              : pool->basis.placement.enforcement;
}

static void add_evidence(sbx_process *process)
{
    sbx_report *report = &process->report;
    struct result *result = &report->result;
    cleanup_buf struct buf tail = {0};
    for (size_t i = 0; i < COUNT(process->captures); i++) {
        if (capture_was_cut(&process->captures[i]))
            result->limits_hit |= SBX_LIMIT_OUTPUT;
        capture_peek_tail(&process->captures[i], &tail, EVIDENCE_SIZE);
    }
    if (!result->error_tail && process->captures[0].limit)
        result->error_tail = arena_copy(&report->arena, buf_text(&tail));
    each (shortfall, process->sandbox->plan.degraded)
        strings_add(&report->arena, &result->degraded, *shortfall);
    if (result->violations_unlisted)
        strings_add(&report->arena, &result->degraded,
                    arena_printf(&report->arena,
                                 "violations: %llu more, of other kinds, are not listed",
                                 (unsigned long long)result->violations_unlisted));
}

static void finish(sbx_process *process)
{
    struct sandbox *sandbox = process->sandbox;
    sbx_report *report = &process->report;
    struct evidence evidence = {&sandbox->pool->basis, &sandbox->plan,   &process->command.argv,
                                process->workdir,      process->timeout, process->is_script};
    /* What it wrote before its end is in the pipes, which hold 1 MiB at most. */
    collect(process, READS_A_STEP + 1);
    drop_fd(process, &process->outputs[0]);
    drop_fd(process, &process->outputs[1]);
    drop_fd(process, &process->input);
    fd_close(&process->input_reader);
    if (process->shell_state >= 0 && report->result.outcome == SBX_EXITED &&
        !process->in_background)
        script_keep_state(sandbox, process->shell_state);
    /* Shut down, the channel stays readable. A fresh sandbox's descriptor waits for its keeper. */
    shutdown(process->keeper.fd, SHUT_RDWR);
    if (!sandbox->plan.lasting && (process->remains = fd_duplicate(sandbox->keeper.pidfd)) >= 0 &&
        watch_fd(process, process->remains, EPOLLIN) == 0)
        drop_fd(process, &process->keeper.fd);
    if (!sandbox->plan.lasting && (sandbox->uses_overlay || sandbox->plan.scratch))
        sandbox_dismiss(sandbox, &report->arena, &report->result);
    add_evidence(process);
    hints_add(&report->arena, &evidence, &report->result);
    name_conditions(sandbox->pool, report);
    records_write(&sandbox->pool->records, &sandbox->pool->basis, &process->command, report);
    process->ended = true;
}

/* Init dies with its keeper, and takes every command along. */
static void lose_keeper(sbx_process *process)
{
    cleanup_error sbx_error *error = NULL;
    errno = EPIPE;
    if (!process->sandbox->plan.lasting)
        (void)sandbox_unreachable(process->sandbox, &error);
    bool never_ran = error && error_code(error) != EPIPE;
    process->report.result = (struct result){
        .outcome = never_ran ? SBX_SETUP_FAILED : SBX_SIGNALED,
        .exit_code = never_ran ? SBX_STATUS_FAILED : 128 + SIGKILL,
        .signal = never_ran ? 0 : SIGKILL,
        .message = never_ran ? arena_copy(&process->report.arena, error_message(error))
                             : "the sandbox's keeper died, and the command with it"};
}

static void hear_keeper(sbx_process *process)
{
    for (int received = 1, count = 0;
         received > 0 && !process->ended && (count < 256 || process->keeper.in.length); count++) {
        cleanup_message struct message message = {0};
        cleanup_arena struct arena scratch = {0};
        struct violation violation = {0};
        received = channel_receive(&process->keeper, &message);
        if (received > 0 && message.type == MSG_VIOLATION) {
            if (message_decode(&message, violation_codec, &violation, &scratch) == 0)
                violations_add(&process->violations_arena, &process->violations, &violation);
        } else if (received) {
            if (received < 0 || message_decode(&message, result_codec, &process->report.result,
                                               &process->report.arena) < 0)
                lose_keeper(process);
            finish(process);
        }
    }
}

const sbx_report *sbx_process_step(sbx_process *process)
{
    if (!process->ended) {
        feed(process);
        collect(process, READS_A_STEP);
        hear_keeper(process);
    }
    return process->ended ? &process->report : NULL;
}

const sbx_report *sbx_process_wait(sbx_process *process)
{
    while (!sbx_process_step(process))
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
    return process->ended
               ? 0
               : channel_send_blocking(
                     &process->keeper,
                     &(struct outgoing){.type = type, .data = &order, .size = sizeof order});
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
    if (process->input < 0 || !process->more_input)
        return fail(err, EPIPE, "the command's input is closed");
    if (size > PENDING_INPUT_MAX || process->pending_input.length + size > PENDING_INPUT_MAX)
        return fail(err, ENOBUFS, "the command is not reading its input");
    buf_add(&process->pending_input, data, size);
    process->more_input = more;
    feed(process);
    return process->pending_input.failed ? fail_memory(err) : 0;
}

char *sbx_process_take_output(sbx_process *process, int stream, size_t *size)
{
    return capture_take(&process->captures[stream == STDERR_FILENO], process->ended, size);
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
        violations_as_json(&process->violations, tier_traits[process->sandbox->plan.tier].name);
    process->violations = (violation_list){0};
    arena_free(&process->violations_arena);
    return json_print(list, false);
}

static void release(sbx_process *process)
{
    int *fds[] = {&process->events,       &process->shell_state, &process->input,
                  &process->input_reader, &process->outputs[0],  &process->outputs[1],
                  &process->remains};
    for (size_t i = 0; i < COUNT(fds); i++)
        fd_close(fds[i]);
    channel_close(&process->keeper);
    sandbox_release(process->sandbox);
    capture_free(&process->captures[0]);
    capture_free(&process->captures[1]);
    buf_free(&process->pending_input);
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
    release(process);
}

static struct audited audit_form(struct arena *arena, const sbx_command *command)
{
    struct audited audited = {0};
    if (command->script)
        strings_add(arena, &audited.argv, command->script);
    each (word, command->argv)
        strings_add(arena, &audited.argv, *word);
    each (variable, command->environment)
        strings_add(arena, &audited.variables, *variable);
    return audited;
}

static int begin(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    process->command = audit_form(&process->arena, command);
    process->is_script = command->script != NULL;
    process->more_input = process->in_background = command->more_input;
    buf_add(&process->pending_input, command->input.data, command->input.length);
    for (size_t i = 0; i < COUNT(process->captures); i++)
        process->captures[i] = (struct capture){.limit = command->capture_limit,
                                                .text = command->capture_flags & SBX_CAPTURE_TEXT};
    if (process->pending_input.failed)
        return fail_memory(err);
    if (process_launch(process, command, err) < 0)
        return -1;
    process->events = epoll_create1(EPOLL_CLOEXEC);
    if (process->events < 0 || watch_fd(process, process->keeper.fd, EPOLLIN) < 0 ||
        watch_fd(process, process->outputs[0], EPOLLIN) < 0 ||
        watch_fd(process, process->outputs[1], EPOLLIN) < 0)
        return fail_errno(err, "cannot watch the command");
    feed(process);
    return 0;
}

static void record_failure(sbx_pool *pool, const sbx_command *command, const sbx_error *error)
{
    sbx_report report = {.result = {.outcome = SBX_SETUP_FAILED,
                                    .exit_code = SBX_STATUS_FAILED,
                                    .message = error_message(error)}};
    struct audited audited = audit_form(&report.arena, command);
    name_conditions(pool, &report);
    records_write(&pool->records, &pool->basis, &audited, &report);
    arena_free(&report.arena);
}

sbx_process *process_start(sbx_pool *pool, struct sandbox *sandbox, const sbx_command *command,
                           sbx_error **err)
{
    sbx_process *process = sandbox ? malloc(sizeof *process) : NULL;
    if (process) {
        *process = (sbx_process){.sandbox = sandbox,
                                 .keeper.fd = -1,
                                 .events = -1,
                                 .remains = -1,
                                 .shell_state = -1,
                                 .input = -1,
                                 .input_reader = -1,
                                 .outputs = {-1, -1}};
        if (begin(process, command, err) == 0)
            return process;
    } else if (sandbox) {
        error_set(err, ENOMEM, "out of memory");
    }
    if (pool)
        record_failure(pool, command, err ? *err : NULL);
    if (process)
        release(process);
    else
        sandbox_release(sandbox);
    return NULL;
}

/* A spare's Landlock rules are final, so it could not open the caller's terminal as /dev/stdout. */
static bool has_terminal(const sbx_command *command)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        int fd = command->streams[stream];
        if (fd == STREAM_UNSET ? !command->captures && isatty(stream) : fd >= 0 && isatty(fd))
            return true;
    }
    return false;
}

sbx_process *sbx_pool_spawn(sbx_pool *pool, const sbx_command *command, sbx_error **err)
{
    struct sandbox *sandbox = has_terminal(command) ? NULL : spares_take(pool);
    return process_start(pool, sandbox ? sandbox : sandbox_create(pool, USE_AT_ONCE, NULL, err),
                         command, err);
}

sbx_process *sbx_spawn(const sbx_policy *policy, const sbx_command *command, sbx_error **err)
{
    cleanup_keeper struct keeper_process keeper = {.pidfd = -1, .channel.fd = -1};
    sbx_pool *pool;
    struct sandbox *sandbox = pool_create(policy, &pool, &keeper, err) < 0
                                  ? NULL
                                  : sandbox_create(pool, USE_AT_ONCE, &keeper, err);
    sbx_process *process = process_start(pool, sandbox, command, err);
    pool_release(pool);
    return process;
}

sbx_process *sbx_run(const sbx_policy *policy, const sbx_command *command, sbx_error **err)
{
    sbx_process *process = sbx_spawn(policy, command, err);
    if (process)
        sbx_process_wait(process);
    return process;
}
