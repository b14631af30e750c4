/* The life of one command, from the caller's request to its result. */
#include "keeper/keeper.h"

#include <sys/wait.h>

/* How long the output of a command that was cut short may wait for a slow reader. */
#define FLUSH_PATIENCE (30 * MILLISECOND)

static void take_cleared(struct keeper *keeper, struct run *run, const struct event *event,
                         const char *note)
{
    (void)event;
    (void)note;
    run_cleared(keeper, run);
}

struct run_rules init_run_rules(const struct plan *plan)
{
    return (struct run_rules){.asks = plan_is_session(plan),
                              .clearing = plan_is_session(plan) ? 5 * SECOND : 0,
                              .cleared = take_cleared};
}

static uint64_t clearing_deadline(const struct keeper *keeper)
{
    return keeper->rules.clearing ? clock_now() + keeper->rules.clearing : NEVER;
}

static void order(struct keeper *keeper, uint32_t type, const struct run *run, int signal)
{
    struct order body = {run->id, signal};
    (void)channel_post(&keeper->init.channel,
                       &(struct outgoing){.type = type, .data = &body, .size = sizeof body});
}

static void set_outcome(struct run *run, sbx_outcome outcome, const char *message)
{
    struct result *result = &run->result;
    result->outcome = outcome;
    result->message = arena_copy(&run->arena, message);
    result->signal = outcome == SBX_SETUP_FAILED ? 0 : outcome == SBX_VIOLATION ? SIGSYS : SIGKILL;
    result->exit_code = outcome == SBX_SETUP_FAILED ? SBX_STATUS_FAILED
                        : outcome == SBX_TIMEOUT    ? SBX_STATUS_TIMEOUT
                                                    : 128 + result->signal;
}

static void begin_ending(struct keeper *keeper, struct run *run, uint64_t ended)
{
    run->state = RUN_ENDING;
    run->result.wall = ended - run->started;
    run->deadline = clearing_deadline(keeper);
    budget_account(keeper, run);
}

void run_conclude(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message)
{
    if (run->state >= RUN_ENDING)
        return;
    set_outcome(run, outcome, message);
    begin_ending(keeper, run, clock_now());
}

static void kill_processes(struct keeper *keeper, const struct run *run)
{
    if (!keeper->rules.asks ||
        (!plan_is_session(&keeper->plan) && run->result.outcome == SBX_SETUP_FAILED)) {
        sandbox_end(keeper, run->result.outcome, NULL);
        return;
    }
    limiter_pause_quota(&keeper->limiter, true);
    order(keeper, MSG_CANCEL, run, 0);
}

void run_end(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message)
{
    if (run->state >= RUN_ENDING)
        return;
    limiter_sample(&keeper->limiter);
    if (run->state == RUN_WAITING) {
        sandbox_end(keeper, outcome, message);
        return;
    }
    run_conclude(keeper, run, outcome, message);
    kill_processes(keeper, run);
}

static bool any_is_ending(const struct keeper *keeper)
{
    each_run (run, keeper)
        if (run->state == RUN_ENDING)
            return true;
    return false;
}

void run_cleared(struct keeper *keeper, struct run *run)
{
    if (run->state != RUN_ENDING)
        return;
    sbx_outcome outcome = run->result.outcome;
    run->state = RUN_FLUSHING;
    run->deadline =
        outcome == SBX_TIMEOUT || outcome == SBX_CANCELLED ? clock_now() + FLUSH_PATIENCE
        : run->timeout ? larger(run->started + run->timeout, clock_now() + FLUSH_PATIENCE)
                       : NEVER;
    streams_settle(&run->streams);
    if (outcome != SBX_SETUP_FAILED && protection_review(keeper, run, true, NULL) < 0)
        strings_add(
            &run->arena, &run->result.notes,
            "the search for new protected files failed: look at the workspace's .git yourself");
    if (keeper->state == SANDBOX_READY && keeper->limiter.paused_quota && !any_is_ending(keeper))
        limiter_pause_quota(&keeper->limiter, false);
}

static int launch_run(struct keeper *keeper, struct run *run, struct message *message,
                      sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct launch launch = {0};
    if (keeper->state >= SANDBOX_DYING)
        return fail(err, EPIPE, "%s",
                    keeper->failure ? error_message(keeper->failure) : "the sandbox has ended");
    if (message_decode(message, launch_codec, &launch, &arena) < 0)
        return fail_errno(err, "cannot read the command");
    if (streams_connect(&run->streams, &launch, message, err) < 0)
        return -1;
    run->timeout = launch.timeout ? launch.timeout + keeper->rules.grace : 0;
    run->cpu_time = keeper->rules.delegates ? 0 : launch.cpu_time;
    run->follow_violations = launch.follow_violations;
    /* Between the commands of a session, a new file is most likely the user's own. */
    if (protection_review(keeper, run, false, err) < 0)
        return -1;
    run->result.read_only = protected_inside(&run->arena, &keeper->plan, &keeper->protected_files);
    each (path, launch.read_only)
        strings_add(&run->arena, &run->result.read_only, *path);
    if (sticky_error_check("list the files to protect", err) < 0)
        return -1;
    launch.read_only = run->result.read_only;
    if ((keeper->activated || keeper->plan.guards == GUARDS_BY_KEEPER) &&
        protection_renew(keeper, &launch, err) < 0)
        return -1;
    budget_begin(keeper, run);
    keeper->activated = true;
    launch.id = run->id;
    int sent =
        channel_post(&keeper->init.channel, &(struct outgoing){.type = MSG_START,
                                                               .codec = launch_codec,
                                                               .data = &launch,
                                                               .fds = message->fds,
                                                               .fd_count = message->fd_count});
    /* If init has failed, it has said why. */
    return sent < 0 && errno != EPIPE ? fail_errno(err, "cannot send init the command") : 0;
}

static void set_clock(struct run *run, uint64_t started)
{
    run->started = started;
    run->deadline = run->timeout ? started + run->timeout : NEVER;
}

/* The command never started, so there is nothing of its own to kill. */
static void refuse(struct keeper *keeper, struct run *run, int status, const char *message)
{
    run_conclude(keeper, run, SBX_SETUP_FAILED, message);
    if (status != SBX_STATUS_FAILED)
        run->result.outcome = SBX_EXEC_FAILED;
    run->result.exit_code = status;
    if (plan_is_session(&keeper->plan) || keeper->state == SANDBOX_GONE)
        run_cleared(keeper, run);
    else
        kill_processes(keeper, run);
}

static void launch_when_possible(struct keeper *keeper, struct run *run)
{
    cleanup_error sbx_error *error = NULL;
    if (run->state != RUN_WAITING ||
        (keeper->plan.guards == GUARDS_BY_KEEPER && keeper->state == SANDBOX_STARTING))
        return;
    run->state = RUN_STARTING;
    if (launch_run(keeper, run, &run->request, &error) < 0)
        refuse(keeper, run, SBX_STATUS_FAILED, error_message(error));
    else
        set_clock(run, clock_now());
    if (run->state == RUN_STARTING && run->timeout)
        run->deadline += keeper->rules.starting;
    message_free(&run->request);
}

void run_begin(struct keeper *keeper, struct message *message)
{
    struct run *run = message->fd_count ? malloc(sizeof *run) : NULL;
    if (!run)
        return;
    *run = (struct run){.next = keeper->runs,
                        .id = ++keeper->last_id,
                        .caller = {.fd = message->fds[0]},
                        .listener = -1,
                        .started = clock_now(),
                        .deadline = NEVER};
    memmove(message->fds, message->fds + 1, --message->fd_count * sizeof *message->fds);
    run->request = *message;
    *message = (struct message){0};
    streams_init(&run->streams, keeper->rules.delegates);
    keeper->runs = run;
    launch_when_possible(keeper, run);
}

static void take_start(struct keeper *keeper, struct run *run, const struct event *event,
                       struct message *message)
{
    if (event->has_listener)
        run->listener = message_take_fd(message);
    else if (keeper->plan.filter.count && keeper->listener < 0 && !keeper->rules.delegates &&
             !keeper->plan.kernel.lacks_listener)
        strings_add(
            &run->arena, &run->result.degraded,
            "violations: blocked calls are not reported, because no seccomp listener could be had");
    if (run->state != RUN_STARTING)
        return;
    run->state = RUN_RUNNING;
    set_clock(run, event->time);
    if (event->has_terminal && streams_attach_terminal(&run->streams, message_take_fd(message)) < 0)
        run_end(keeper, run, SBX_SETUP_FAILED,
                arena_printf(&run->arena, "cannot relay the terminal: %s", strerror(errno)));
}

static void take_exit(struct keeper *keeper, struct run *run, const struct event *event)
{
    struct result *result = &run->result;
    /* A name that it looked up last, or a limit that it hit, comes before its own status. */
    if (!network_caught_up(keeper->network, &run->exit_wait, result)) {
        run->exit = *event;
        run->deadline = NEVER;
        return;
    }
    /* Where orphans go to another process, init does not know of them. */
    keeper->limiter.init_alone =
        event->last && run->id == keeper->last_id && !keeper->plan.kernel.lacks_subreapers;
    keeper->limiter.cpu_so_far = event->cpu;
    budget_check(keeper);
    if (run->state >= RUN_ENDING)
        return;
    int signal = WIFSIGNALED(event->status) ? WTERMSIG(event->status) : 0;
    int status = signal ? 128 + signal : WEXITSTATUS(event->status);
    if (status == 128 + SIGKILL && keeper->limiter.usage.oom_kills > run->before.oom_kills) {
        run_end(keeper, run, SBX_OOM, NULL);
        return;
    }
    result->outcome = signal ? SBX_SIGNALED : SBX_EXITED;
    result->signal = signal;
    result->exit_code = status;
    begin_ending(keeper, run, event->time);
    /* The fallback samples, so it misses a short command and the last moments of any. */
    if (keeper->plan.placement.enforcement == ENFORCE_FALLBACK && !plan_is_session(&keeper->plan)) {
        result->cpu = larger(result->cpu, event->cpu);
        result->peak_memory = larger(result->peak_memory, event->peak_memory);
    }
    /* The relay and a scratch folder have work left that the caller must not outrun. */
    if (plan_is_session(&keeper->plan) || (event->last && !keeper->plan.allowed.count &&
                                           !keeper->plan.published.count && !keeper->plan.scratch))
        run_cleared(keeper, run);
    else
        kill_processes(keeper, run);
}

/* A command that was killed has lost its work anyway. */
static void hear_exit(struct keeper *keeper, struct run *run, const struct event *event)
{
    bool alone = event->last && !keeper->plan.kernel.lacks_subreapers;
    if (alone || WIFSIGNALED(event->status))
        take_exit(keeper, run, event);
    else
        leftovers_begin(keeper, run, event);
}

void run_event(struct keeper *keeper, struct message *message)
{
    struct event event;
    if (message->body.length < sizeof event)
        return;
    memcpy(&event, message->body.data, sizeof event);
    each_run (run, keeper) {
        if (run->id != event.id)
            continue;
        if (message->type == MSG_STARTED)
            take_start(keeper, run, &event, message);
        else if (message->type == MSG_ENDED && keeper->rules.ended)
            keeper->rules.ended(keeper, run, message);
        else if (message->type == MSG_CLEARED)
            keeper->rules.cleared(keeper, run, &event, message->body.data + sizeof event);
        else if (message->type == MSG_EXITED && run->state < RUN_ENDING)
            hear_exit(keeper, run, &event);
        else if (message->type == MSG_REFUSED && run->state < RUN_ENDING)
            refuse(keeper, run, event.status, message->body.data + sizeof event);
    }
}

static void report(struct keeper *keeper, struct run *run)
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
    streams_restore(&run->streams);

    run->state = RUN_REPORTED;
    run->deadline = NEVER;
    if (channel_post(
            &run->caller,
            &(struct outgoing){.type = MSG_RESULT, .codec = result_codec, .data = result}) < 0)
        channel_close(&run->caller);
    if (plan_is_session(&keeper->plan)) {
        /* The run itself stays while a background process has its pipes. */
        *result = (struct result){0};
        arena_free(&run->arena);
        return;
    }
    /* Only init is left. Taking the namespaces down would hold up a caller that is about to go. */
    if (keeper->state == SANDBOX_READY && keeper->limiter.init_alone && !run->caller.out.length)
        (void)fd_ready(keeper->caller.fd, POLLRDHUP, MILLISECOND);
    sandbox_end(keeper, result->outcome, NULL);
}

static void report_once_counted(struct keeper *keeper, struct run *run)
{
    run->deadline = NEVER;
    if (network_caught_up(keeper->network, &run->count_wait, &run->result))
        report(keeper, run);
}

static void take_signal(struct keeper *keeper, struct run *run, const struct message *message)
{
    struct order wanted;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return;
    bool fatal = wanted.signal != SIGWINCH && wanted.signal != SIGCONT && wanted.signal != SIGSTOP;
    if (run->state == RUN_WAITING) {
        if (fatal) {
            run_end(keeper, run, SBX_SIGNALED, NULL);
            run->result.exit_code = 128 + (run->result.signal = wanted.signal);
        }
    } else if (wanted.signal == SIGWINCH && run->streams.master >= 0)
        streams_resize(&run->streams);
    else if (run->state < RUN_ENDING)
        order(keeper, MSG_SIGNAL, run, wanted.signal);
    else if (run->state == RUN_FLUSHING && fatal)
        run->deadline = 0;
}

static void hear_caller(struct keeper *keeper, struct run *run)
{
    for (int received = 1; received > 0;) {
        cleanup_message struct message message = {0};
        received = channel_flush(&run->caller) < 0 ? -1 : channel_receive(&run->caller, &message);
        if (received < 0)
            channel_close(&run->caller);
        if (received > 0 && message.type == MSG_SIGNAL) {
            take_signal(keeper, run, &message);
        } else if (received) {
            run_end(keeper, run, SBX_CANCELLED, received < 0 ? LOST_CALLER : NULL);
            if (run->state == RUN_FLUSHING)
                run->deadline = 0;
            else if (run->state == RUN_ENDING)
                run->deadline = smaller(run->deadline, clearing_deadline(keeper));
        }
    }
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
    bool sending = network_is_draining(keeper->network);
    return run->state == RUN_FLUSHING &&
           (run->caller.fd < 0 || (streams_settled(&run->streams) && !sending));
}

static void step(struct keeper *keeper, struct run *run, const struct watch *watch)
{
    launch_when_possible(keeper, run);
    listener_step(keeper, run, watch);
    if (watch_got(watch, run->caller.fd))
        hear_caller(keeper, run);
    streams_step(&run->streams, watch);
    if (leftovers_settled(keeper, run))
        take_exit(keeper, run, &run->leftovers.exit);
    else if (run->exit_wait.begun && run->state < RUN_ENDING)
        take_exit(keeper, run, &run->exit);
    bool late = clock_now() >= run->deadline;
    if (run->state == RUN_FLUSHING && (late || run->count_wait.begun || is_flushed(keeper, run)))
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
    return keeper->state == SANDBOX_GONE ||
           (run->caller.fd < 0 && run->listener < 0 && !streams_busy(&run->streams));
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
    for (struct run **link = &keeper->runs; *link;) {
        struct run *run = *link;
        if (!is_over(keeper, run)) {
            link = &run->next;
            continue;
        }
        *link = run->next;
        message_free(&run->request);
        streams_close(&run->streams);
        channel_close(&run->caller);
        fd_close(&run->listener);
        arena_free(&run->arena);
        free(run);
    }
}
