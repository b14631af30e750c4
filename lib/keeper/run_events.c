/* Acts on what init says about a command: that it has started, stopped, exited or was refused. */
#include "keeper/keeper.h"

#include <sys/wait.h>

/* Whether a command should have come with a listener of its own. */
static bool expects_listener(const struct keeper *keeper)
{
    if (!keeper->plan.filter.count || keeper->plan.kernel.lacks_listener)
        return false;
    return keeper->listener < 0 && !keeper->rules.delegates;
}

static void do_without_listener(struct keeper *keeper, struct run *run)
{
    strings_add(
        &run->arena, &run->result.degraded,
        "violations: blocked calls are not reported, because no seccomp listener could be had");
    if (!keeper->plan.protection.has_stand_ins)
        return;
    strings_add(&run->arena, &run->result.degraded,
                "protected-files: cannot be replaced or removed, for the same reason");
    protector_do_without_listener(&keeper->protector);
}

static void take_start(struct keeper *keeper, struct run *run, const struct event *event,
                       struct message *message)
{
    if (event->has_listener)
        run->listener = listener_take(message);
    else if (expects_listener(keeper))
        do_without_listener(keeper, run);
    if (run->state != RUN_STARTING)
        return;
    run->state = RUN_RUNNING;
    run_set_clock(run, event->time);
    /* A guest's keeper has the same plan, and its own caller does not expect this. */
    bool is_awaited = run_is_main(keeper, run) && !keeper->plan.keeper.keeps_rights;
    if (is_awaited && channel_post(&run->caller, &(struct outgoing){.type = MSG_STARTED}) < 0)
        channel_close(&run->caller);
    if (!event->has_terminal)
        return;
    if (streams_attach_terminal(&run->streams, message_take_fd(message)) < 0)
        run_end(keeper, run, SBX_SETUP_FAILED,
                arena_printf(&run->arena, "cannot relay the terminal: %s", strerror(errno)));
}

/* Where orphans go to another process, init does not know of them. */
static bool left_init_alone(const struct keeper *keeper, const struct event *event)
{
    return event->last && !keeper->plan.kernel.lacks_subreapers;
}

static int exit_code_of(int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return status_of_signal(WTERMSIG(wait_status));
    return WEXITSTATUS(wait_status);
}

/* A shell whose child was killed exits with the same code as if it had been killed itself. */
static bool was_killed_for_memory(const struct keeper *keeper, const struct run *run,
                                  int wait_status)
{
    if (exit_code_of(wait_status) != status_of_signal(SIGKILL))
        return false;
    return keeper->limiter.usage.oom_kills > run->before.oom_kills;
}

static void set_own_outcome(struct result *result, int wait_status)
{
    result->exit_code = exit_code_of(wait_status);
    if (WIFSIGNALED(wait_status)) {
        result->outcome = SBX_SIGNALED;
        result->signal = WTERMSIG(wait_status);
    } else {
        result->outcome = SBX_EXITED;
        result->signal = 0;
    }
}

/* The fallback samples, so it misses a short command and the last moments of any. */
static void add_inits_totals(const struct keeper *keeper, const struct event *event,
                             struct result *result)
{
    /* Where several commands run, the totals are not one command's. */
    if (keeper->plan.placement.enforcement != ENFORCE_FALLBACK || sandbox_outlives_commands(keeper))
        return;
    result->cpu = larger(result->cpu, event->cpu);
    result->peak_memory = larger(result->peak_memory, event->peak_memory);
}

/* The result comes only once no process is left, the relay has flushed and the scratch is gone. */
static bool must_end_sandbox_first(const struct keeper *keeper, const struct event *event)
{
    if (sandbox_outlives_commands(keeper))
        return false;
    if (!event->last)
        return true;
    return network_may_carry_bytes(keeper->network) || keeper->plan.scratch;
}

static void take_exit(struct keeper *keeper, struct run *run, const struct event *event)
{
    /* A name that it looked up last, or a limit that it hit, comes before its own status. */
    if (!network_caught_up(keeper->network, &run->exit_wait, &run->result)) {
        run->exit = *event;
        run->deadline = NEVER;
        return;
    }
    keeper->limiter.init_alone = left_init_alone(keeper, event) && run->id == keeper->last_id;
    keeper->limiter.cpu_so_far = event->cpu;
    budget_check(keeper);
    if (run->state >= RUN_ENDING)
        return;
    if (was_killed_for_memory(keeper, run, event->status)) {
        run_end(keeper, run, SBX_OOM, NULL);
        return;
    }
    set_own_outcome(&run->result, event->status);
    run_begin_ending(keeper, run, event->time);
    add_inits_totals(keeper, event, &run->result);
    if (must_end_sandbox_first(keeper, event))
        run_kill_processes(keeper, run);
    else
        run_cleared(keeper, run);
}

void run_resume_exit(struct keeper *keeper, struct run *run)
{
    if (leftovers_settled(keeper, run))
        take_exit(keeper, run, &run->leftovers.exit);
    else if (run->exit_wait.begun && run->state < RUN_ENDING)
        take_exit(keeper, run, &run->exit);
}

/* A command that was killed has lost its work anyway, so its leftovers are not waited for. */
static void hear_exit(struct keeper *keeper, struct run *run, const struct event *event)
{
    if (left_init_alone(keeper, event) || WIFSIGNALED(event->status))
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
    const char *text = message->body.data + sizeof event;
    /* To run_find, 0 would stand for the newest command. */
    if (event.id == 0)
        return;
    struct run *run = run_find(keeper, event.id);
    if (!run)
        return;

    switch (message->type) {
    case MSG_STARTED:
        take_start(keeper, run, &event, message);
        break;
    case MSG_ENDED:
        if (keeper->rules.ended)
            keeper->rules.ended(keeper, run, message);
        break;
    case MSG_CLEARED:
        keeper->rules.cleared(keeper, run, &event, text);
        break;
    case MSG_EXITED:
        if (run->state < RUN_ENDING)
            hear_exit(keeper, run, &event);
        break;
    case MSG_STOPPED:
        run_stopped(keeper, run, WSTOPSIG(event.status));
        break;
    case MSG_REFUSED:
        if (run->state < RUN_ENDING)
            run_refuse(keeper, run, event.status, text);
        break;
    default:
        break;
    }
}
