/*
 * Ends commands and the sandbox. The two go together: ending a command may take the whole sandbox,
 * and ending the sandbox ends each command.
 */
#include "keeper/keeper.h"

#include <signal.h>
#include <sys/wait.h>

/* How long the output of a command that was cut short may wait for a slow reader. */
#define FLUSH_PATIENCE (30 * MILLISECOND)
/* A sandbox that has used less CPU time than this is not worth unthrottling. */
#define THROTTLED_FROM (4 * MILLISECOND)

uint64_t clearing_deadline(const struct keeper *keeper)
{
    if (!keeper->rules.clearing)
        return NEVER;
    return clock_now() + keeper->rules.clearing;
}

static void set_outcome(struct run *run, sbx_outcome outcome, const char *message)
{
    struct result *result = &run->result;
    result->outcome = outcome;
    result->message = arena_copy(&run->arena, message);
    switch (outcome) {
    case SBX_SETUP_FAILED:
        result->signal = 0;
        result->exit_code = SBX_STATUS_FAILED;
        break;
    case SBX_TIMEOUT:
        result->signal = SIGKILL;
        result->exit_code = SBX_STATUS_TIMEOUT;
        break;
    case SBX_VIOLATION:
        result->signal = SIGSYS;
        result->exit_code = status_of_signal(SIGSYS);
        break;
    default:
        result->signal = SIGKILL;
        result->exit_code = status_of_signal(SIGKILL);
    }
}

void run_begin_ending(struct keeper *keeper, struct run *run, uint64_t ended)
{
    run->state = RUN_ENDING;
    run->result.wall = ended - run->started;
    run->deadline = clearing_deadline(keeper);
    usage_report(keeper, run);
}

void run_conclude(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message)
{
    if (run->state >= RUN_ENDING)
        return;
    set_outcome(run, outcome, message);
    run_begin_ending(keeper, run, clock_now());
}

static uint64_t flush_deadline(const struct run *run)
{
    uint64_t soon = clock_now() + FLUSH_PATIENCE;
    if (run->result.outcome == SBX_TIMEOUT || run->result.outcome == SBX_CANCELLED)
        return soon;
    if (!run->timeout)
        return NEVER;
    return larger(run->started + run->timeout, soon);
}

/* The CPU limit comes back once no command is being killed any more. */
static void resume_quota(struct keeper *keeper)
{
    if (keeper->state != SANDBOX_READY || !keeper->limiter.paused_quota)
        return;
    each_run (run, keeper)
        if (run->state == RUN_ENDING)
            return;
    limiter_pause_quota(&keeper->limiter, false);
}

void run_cleared(struct keeper *keeper, struct run *run)
{
    if (run->state != RUN_ENDING)
        return;
    run->state = RUN_FLUSHING;
    run->deadline = flush_deadline(run);
    streams_settle(&run->streams);
    protection_end(keeper, run);
    /* With no process, nothing can fill the layers. */
    if (run->result.findings.flags & FOUND_NO_PROCESSES)
        keeper->disk.tolerated = 0;
    resume_quota(keeper);
}

/* A sandbox for one command tells of its failure in that command's result, once it has come. */
static void tell_failure(struct keeper *keeper)
{
    if (!keeper->failure)
        return;
    if (sandbox_outlives_commands(keeper) || !keeper->last_id)
        (void)send_failure(&keeper->caller, keeper->failure);
}

/* A result waits for this unless init was alone, so no process can touch the workspace after it. */
void sandbox_finish(struct keeper *keeper)
{
    if (keeper->init.pid)
        (void)TEMP_FAILURE_RETRY(waitpid(keeper->init.pid, NULL, __WALL));
    keeper->init.pid = 0;
    keeper->limiter.init = 0;
    if (keeper->tier->finish)
        keeper->tier->finish(&keeper->plan, &keeper->init);
    keeper->state = SANDBOX_GONE;

    channel_close(&keeper->init.channel);
    limiter_call(&keeper->limiter, destroy);
    each (folder, keeper->limiter.memory_folders)
        fd_close(folder);
    network_wind_down(keeper->network);
    tell_failure(keeper);
    each_run (run, keeper)
        run_cleared(keeper, run);
    protection_finish(keeper);
}

void sandbox_end(struct keeper *keeper, sbx_outcome outcome, const char *message)
{
    if (keeper->state >= SANDBOX_DYING)
        return;
    each_run (run, keeper)
        run_conclude(keeper, run, outcome, message);
    keeper->state = SANDBOX_DYING;
    fd_close(&keeper->namespaces[NAMESPACE_USER]);
    fd_close(&keeper->namespaces[NAMESPACE_MOUNT]);
    protector_forget_mask_search(&keeper->protector);
    if (!keeper->init.pid) {
        sandbox_finish(keeper);
        return;
    }
    kill(keeper->init.pid, SIGKILL);
    /* A throttled process needs CPU time even to die. */
    if (outcome != SBX_EXITED || keeper->limiter.usage.cpu > THROTTLED_FROM) {
        limiter_call(&keeper->limiter, kill);
        limiter_pause_quota(&keeper->limiter, true);
    }
}

/* A guest is not asked if its only command never started, because it has nothing to send back. */
static bool ends_by_order(const struct keeper *keeper, const struct run *run)
{
    if (!keeper->rules.asks)
        return false;
    return sandbox_outlives_commands(keeper) || run->result.outcome != SBX_SETUP_FAILED;
}

void run_kill_processes(struct keeper *keeper, const struct run *run)
{
    if (!ends_by_order(keeper, run)) {
        sandbox_end(keeper, run->result.outcome, NULL);
        return;
    }
    limiter_pause_quota(&keeper->limiter, true);
    init_order(&keeper->init, MSG_CANCEL, run->id, 0);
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
    run_kill_processes(keeper, run);
}

void run_refuse(struct keeper *keeper, struct run *run, int status, const char *message)
{
    run_conclude(keeper, run, SBX_SETUP_FAILED, message);
    if (status != SBX_STATUS_FAILED)
        run->result.outcome = SBX_EXEC_FAILED;
    run->result.exit_code = status;
    /* It has no process of its own, so only a sandbox that was made for it needs killing. */
    if (sandbox_outlives_commands(keeper) || keeper->state == SANDBOX_GONE)
        run_cleared(keeper, run);
    else
        run_kill_processes(keeper, run);
}
