/* Each command's part of the loop: its caller's orders, its deadline, its result and its removal.
 */
#include "keeper/keeper.h"

#include <signal.h>

static void complete_result(struct keeper *keeper, struct run *run)
{
    struct result *result = &run->result;
    each (text, keeper->degraded)
        *vec_push(&run->arena, &result->degraded) = *text;
    network_report(keeper->network, &run->arena, result);
    if (run->streams.sees_errors)
        result->error_tail = buf_text(&run->streams.error_tail);
    result->sandbox_ended = keeper->state >= SANDBOX_DYING;
    streams_report(&run->streams, &run->arena, result);
    findings_explain(&keeper->plan, &run->arena, result);
}

/* Taking the namespaces down would hold up a caller that is about to exit, so that goes first. */
static void let_caller_leave(const struct keeper *keeper, const struct run *run)
{
    bool only_init_is_left = keeper->state == SANDBOX_READY && keeper->limiter.init_alone;
    if (only_init_is_left && !run->caller.out.length)
        (void)fd_ready(keeper->caller.fd, POLLRDHUP, MILLISECOND);
}

static void report(struct keeper *keeper, struct run *run)
{
    struct outgoing result = {.type = MSG_RESULT, .codec = result_codec, .data = &run->result};
    complete_result(keeper, run);
    streams_restore(&run->streams);
    run->state = RUN_REPORTED;
    if (channel_post(&run->caller, &result) < 0)
        channel_close(&run->caller);

    if (sandbox_outlives_commands(keeper)) {
        /* The run itself stays while a background process has its pipes. */
        run->result = (struct result){0};
        arena_free(&run->arena);
        return;
    }
    let_caller_leave(keeper, run);
    sandbox_end(keeper, run->result.outcome, NULL);
}

static void report_once_counted(struct keeper *keeper, struct run *run)
{
    run->deadline = NEVER;
    if (network_caught_up(keeper->network, &run->count_wait, &run->result))
        report(keeper, run);
}

static bool asks_to_end(int signal)
{
    switch (signal) {
    case SIGWINCH:
    case SIGCONT:
    case SIGSTOP:
        return false;
    default:
        return true;
    }
}

/* There is no process to signal yet, so the keeper does what the signal would have done. */
static void signal_waiting_run(struct keeper *keeper, struct run *run, int signal)
{
    if (!asks_to_end(signal))
        return;
    run_end(keeper, run, SBX_SIGNALED, NULL);
    run->result.signal = signal;
    run->result.exit_code = status_of_signal(signal);
}

static void take_signal(struct keeper *keeper, struct run *run, const struct message *message)
{
    struct order wanted;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return;
    if (run->state == RUN_WAITING)
        signal_waiting_run(keeper, run, wanted.signal);
    else if (wanted.signal == SIGWINCH && run->streams.master >= 0)
        streams_resize(&run->streams);
    else if (run->state < RUN_ENDING)
        init_order(&keeper->init, MSG_SIGNAL, run->id, wanted.signal);
    else if (run->state == RUN_FLUSHING && asks_to_end(wanted.signal))
        run->deadline = 0;
}

/* A command that has ended already stops waiting for its output to be read. */
static void cancel(struct keeper *keeper, struct run *run, const char *message)
{
    run_end(keeper, run, SBX_CANCELLED, message);
    if (run->state == RUN_FLUSHING)
        run->deadline = 0;
    else if (run->state == RUN_ENDING)
        run->deadline = smaller(run->deadline, clearing_deadline(keeper));
}

/* Takes all the orders that have come. It fails if the channel has ended. */
static int take_orders(struct keeper *keeper, struct run *run)
{
    for (;;) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&run->caller, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_SIGNAL)
            take_signal(keeper, run, &message);
        else if (message.type == MSG_RESUME)
            streams_resume(&run->streams);
        else
            cancel(keeper, run, NULL);
    }
}

static void hear_caller(struct keeper *keeper, struct run *run)
{
    if (take_orders(keeper, run) == 0)
        return;
    channel_close(&run->caller);
    cancel(keeper, run, LOST_CALLER);
}

static void pass_deadline(struct keeper *keeper, struct run *run)
{
    if (run->state < RUN_ENDING) {
        run_end(keeper, run, SBX_TIMEOUT, NULL);
    } else if (run->state == RUN_ENDING) {
        run->deadline = NEVER;
        if (keeper->rules.cut_short)
            result_fail(&run->arena, &run->result, keeper->rules.cut_short);
        sandbox_end(keeper, SBX_CANCELLED, "the session was ended because its init did not answer");
    }
}

static bool is_flushed(const struct keeper *keeper, const struct run *run)
{
    if (run->state != RUN_FLUSHING)
        return false;
    if (run->caller.fd < 0)
        return true;
    return streams_settled(&run->streams) && !network_is_draining(keeper->network);
}

static bool is_ready_to_report(const struct keeper *keeper, const struct run *run, bool late)
{
    if (run->state != RUN_FLUSHING)
        return false;
    if (late || run->count_wait.begun)
        return true;
    return is_flushed(keeper, run);
}

/* The kernel tells only a session's leader of a hang-up, and for a job that is init. */
static void step_streams(struct keeper *keeper, struct run *run, const struct watch *watch)
{
    bool had_hung_up = run->streams.hung_up;
    streams_step(&run->streams, watch);
    bool hangs_up = run->streams.hung_up && !had_hung_up;
    if (!hangs_up || !run->is_job)
        return;
    init_order(&keeper->init, MSG_SIGNAL, run->id, SIGHUP);
    init_order(&keeper->init, MSG_SIGNAL, run->id, SIGCONT);
}

static void step(struct keeper *keeper, struct run *run, const struct watch *watch)
{
    run_launch_if_possible(keeper, run);
    listener_step(keeper, run, watch);
    if (watch_got(watch, run->caller.fd))
        hear_caller(keeper, run);
    step_streams(keeper, run, watch);
    run_resume_exit(keeper, run);
    bool late = clock_now() >= run->deadline;
    if (is_ready_to_report(keeper, run, late))
        report_once_counted(keeper, run);
    else if (late)
        pass_deadline(keeper, run);
    if (run->state == RUN_REPORTED && run->caller.fd < 0)
        streams_orphan(&run->streams);
}

static bool is_over(const struct keeper *keeper, const struct run *run)
{
    if (run->state != RUN_REPORTED || run->caller.out.length)
        return false;
    if (keeper->state == SANDBOX_GONE)
        return true;
    if (run->caller.fd >= 0 || run->listener >= 0)
        return false;
    return !streams_busy(&run->streams);
}

static void run_free(struct run *run)
{
    message_free(&run->request);
    streams_close(&run->streams);
    channel_close(&run->caller);
    fd_close(&run->listener);
    arena_free(&run->arena);
    free(run);
}

void runs_watch(struct keeper *keeper, struct watch *watch)
{
    each_run (run, keeper) {
        watch_add(watch, run->caller.fd, channel_events(&run->caller));
        watch_add(watch, run->listener, POLLIN);
        watch_until(watch, run->deadline);
        streams_watch(&run->streams, watch);
        leftovers_watch(run, watch);
        if (is_flushed(keeper, run) && !run->count_wait.begun)
            watch_until(watch, 0);
    }
}

void runs_step(struct keeper *keeper, const struct watch *watch)
{
    each_run (run, keeper)
        step(keeper, run, watch);
    struct run **link = &keeper->runs;
    while (*link) {
        struct run *run = *link;
        if (is_over(keeper, run)) {
            *link = run->next;
            run_free(run);
        } else {
            link = &run->next;
        }
    }
}
