/* When the sandbox's usage is measured, and what follows from it. */
#include "keeper/keeper.h"

#define TICK (20 * MILLISECOND)
/* While only what commands left in the background is there to be timed. */
#define IDLE_TICK (100 * MILLISECOND)
/* Under cgroup v1 the alarm comes before the kill that it announces is counted. */
#define ALERT_TICK (2 * MILLISECOND)
#define ALERT_SPAN (200 * MILLISECOND)

/* Whether something must be measured for as long as any command runs. */
static bool watches_any_run(const struct keeper *keeper)
{
    if (!keeper->armed || keeper->folders.frozen)
        return true;
    bool uses_watchdog = keeper->plan.placement.enforcement == ENFORCE_FALLBACK;
    return uses_watchdog && has_any_limit(&keeper->plan.limits);
}

static bool needs_ticks(const struct keeper *keeper)
{
    if (keeper->limiter.wants_ticks && has_any_limit(&keeper->plan.limits))
        return true;
    each_run (run, keeper) {
        if (run->state != RUN_RUNNING)
            continue;
        if (run->cpu_time || watches_any_run(keeper))
            return true;
    }
    return false;
}

/* Of a child that nobody waits for, only the CPU time that a sample has seen can be counted. */
static bool may_miss_cpu_time(const struct keeper *keeper, uint64_t now)
{
    uint64_t unreaped_at = keeper->limiter.accounts.unreaped_at;
    if (!keeper->cpu_time || !unreaped_at)
        return false;
    return now < unreaped_at + ALERT_SPAN;
}

/* The time from one measurement to the next, or 0 if none is needed. */
static uint64_t choose_tick(const struct keeper *keeper, uint64_t now)
{
    if (now < keeper->alert_until)
        return ALERT_TICK;
    if (may_miss_cpu_time(keeper, now))
        return ALERT_TICK;
    if (needs_ticks(keeper))
        return TICK;
    if (keeper->cpu_time && keeper->limiter.accounts.processes.count)
        return IDLE_TICK;
    return 0;
}

void budget_watch(struct keeper *keeper, struct watch *watch)
{
    if (keeper->state != SANDBOX_READY)
        return;
    watch_add(watch, keeper->limiter.alarm, keeper->limiter.alarm_events);
    uint64_t now = clock_now();
    uint64_t tick = choose_tick(keeper, now);
    if (!tick) {
        keeper->next_sample = 0;
        return;
    }
    if (!keeper->next_sample || keeper->next_sample > now + tick)
        keeper->next_sample = now + tick;
    watch_until(watch, keeper->next_sample);
}

void budget_step(struct keeper *keeper, const struct watch *watch)
{
    uint64_t now = clock_now();
    if (keeper->state != SANDBOX_READY)
        return;
    bool alarm = watch_got(watch, keeper->limiter.alarm);
    if (alarm && keeper->limiter.alarm_events == POLLIN)
        keeper->alert_until = now + ALERT_SPAN;
    bool is_due = keeper->next_sample && now >= keeper->next_sample;
    if (!alarm && !is_due)
        return;
    if (!keeper->armed)
        limiter_call(&keeper->limiter, arm);
    keeper->armed = true;
    keeper->next_sample = 0;
    budget_check(keeper);
}

/* What a command leaves in the background goes on using that command's CPU time. */
static void limit_background(struct keeper *keeper)
{
    const struct cpu_accounts *accounts = &keeper->limiter.accounts;
    each (account, accounts->commands) {
        if (account->total < keeper->cpu_time)
            continue;
        const struct run *run = run_find(keeper, account->command);
        if (run && run->state <= RUN_ENDING)
            continue;
        bool was_killed = account->killed;
        cpu_accounts_kill(accounts, account);
        if (account->killed && !was_killed)
            keeper->background_killed = true;
    }
}

static bool ran_out_of_memory(const struct keeper *keeper, const struct run *run)
{
    /* Where the sandbox survives, the victim may be anybody's. A command's own status decides. */
    if (keeper->plan.keeper.survives_oom && keeper->init.channel.fd >= 0)
        return false;
    return keeper->limiter.usage.oom_kills > run->before.oom_kills;
}

static void check_run(struct keeper *keeper, struct run *run)
{
    if (ran_out_of_memory(keeper, run)) {
        run_end(keeper, run, SBX_OOM, NULL);
    } else if (run->cpu_time && usage_cpu(keeper, run) >= run->cpu_time) {
        run->result.limits_hit |= SBX_LIMIT_CPU_TIME;
        run_end(keeper, run, SBX_TIMEOUT, NULL);
    }
}

void budget_check(struct keeper *keeper)
{
    const struct usage *usage = &keeper->limiter.usage;
    uint64_t earlier_kills = usage->oom_kills;
    if (keeper->state >= SANDBOX_DYING)
        return;
    limiter_sample(&keeper->limiter);
    if (usage->oom_kills > earlier_kills)
        memory_folders_review(&keeper->folders);
    else
        memory_folders_thaw_early(&keeper->folders);
    each_run (run, keeper)
        if (run->state < RUN_ENDING)
            check_run(keeper, run);
    if (keeper->cpu_time && keeper->state == SANDBOX_READY)
        limit_background(keeper);
}
