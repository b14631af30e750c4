/* When the sandbox's usage is measured, and what follows from it. */
#include "init/scope.h"
#include "keeper/keeper.h"

#define TICK (20 * MILLISECOND)
/* While only what commands left in the background is there to be timed. */
#define IDLE_TICK (100 * MILLISECOND)
/* Under cgroup v1 the alarm comes before the kill that it announces is counted. */
#define ALERT_TICK (2 * MILLISECOND)
#define ALERT_SPAN (200 * MILLISECOND)

static bool uses_watchdog(const struct keeper *keeper)
{
    return keeper->plan.placement.enforcement == ENFORCE_FALLBACK;
}

static bool needs_ticks(const struct keeper *keeper)
{
    const struct limits *limits = &keeper->plan.limits;
    bool limited = limits->memory || limits->cpus || limits->pids;
    if (keeper->limiter.wants_ticks && limited)
        return true;
    bool watching = !keeper->armed || keeper->folders.frozen || (uses_watchdog(keeper) && limited);
    each_run (run, keeper)
        if (run->state == RUN_RUNNING && (run->cpu_time || watching))
            return true;
    return false;
}

/* The time from one measurement to the next, or 0 if none is needed. */
static uint64_t choose_tick(const struct keeper *keeper, uint64_t now)
{
    const struct cpu_accounts *accounts = &keeper->limiter.accounts;
    if (now < keeper->alert_until)
        return ALERT_TICK;
    /* Of a child that nobody waits for, only what a sample has seen can be counted. */
    if (keeper->cpu_time && accounts->unreaped_at && now < accounts->unreaped_at + ALERT_SPAN)
        return ALERT_TICK;
    if (needs_ticks(keeper))
        return TICK;
    return keeper->cpu_time && accounts->processes.count ? IDLE_TICK : 0;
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
    if (alarm || (keeper->next_sample && now >= keeper->next_sample)) {
        if (!keeper->armed)
            limiter_call(&keeper->limiter, arm);
        keeper->armed = true;
        keeper->next_sample = 0;
        budget_check(keeper);
    }
}

void budget_begin(struct keeper *keeper, struct run *run)
{
    struct limiter *limiter = &keeper->limiter;
    keeper->cpu_time = run->cpu_time;
    if (plan_is_session(&keeper->plan) && run->cpu_time)
        limiter->accounts.command_of = scope_of;
    /* What a waiting sandbox, or an earlier command, has used is not this command's. */
    if (keeper->state == SANDBOX_READY && !limiter->init_alone) {
        memory_folders_review(&keeper->folders);
        limiter_sample(limiter);
    }
    run->before = limiter->usage;
    run->charged_before = limiter->accounts.charged;
    limiter->init_alone = false;
}

/* The sandbox's total is the better figure, but is the command's only if nobody else has run. */
static uint64_t cpu_used(const struct keeper *keeper, struct run *run)
{
    const struct limiter *limiter = &keeper->limiter;
    const struct cpu_account *account = cpu_accounts_find(&limiter->accounts, run->id);
    if (account)
        run->own_cpu = account->total;
    if (limiter->accounts.charged - run->charged_before > run->own_cpu)
        return run->own_cpu;
    return limiter->usage.cpu - smaller(limiter->usage.cpu, run->before.cpu);
}

/* What a command leaves in the background goes on using that command's CPU time. */
static void hold_background(struct keeper *keeper)
{
    const struct cpu_accounts *accounts = &keeper->limiter.accounts;
    each (account, accounts->commands) {
        if (account->total < keeper->cpu_time)
            continue;
        const struct run *run = run_find(keeper, account->command);
        if (run && run->state <= RUN_ENDING)
            continue;
        bool said = account->killed;
        cpu_accounts_kill(accounts, account);
        if (account->killed && !said)
            keeper->background_killed = true;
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
    /* In a session the victim may be anybody's, so there a command's own status decides. */
    bool whole = !plan_is_session(&keeper->plan) || keeper->init.channel.fd < 0;
    each_run (run, keeper) {
        if (run->state >= RUN_ENDING)
            continue;
        if (whole && usage->oom_kills > run->before.oom_kills) {
            run_end(keeper, run, SBX_OOM, NULL);
        } else if (run->cpu_time && cpu_used(keeper, run) >= run->cpu_time) {
            run->result.limits_hit |= SBX_LIMIT_CPU_TIME;
            run_end(keeper, run, SBX_TIMEOUT, NULL);
        }
    }
    if (keeper->cpu_time && keeper->state == SANDBOX_READY)
        hold_background(keeper);
}

void budget_account(struct keeper *keeper, struct run *run)
{
    const struct usage *usage = &keeper->limiter.usage;
    struct result *result = &run->result;
    result->cpu = cpu_used(keeper, run);
    result->peak_memory = usage->peak_memory;
    if (usage->oom_kills > run->before.oom_kills)
        result->limits_hit |= SBX_LIMIT_MEMORY;
    if (usage->pids_refusals > run->before.pids_refusals)
        result->limits_hit |= SBX_LIMIT_PIDS;
    if (keeper->background_killed)
        result->findings.flags |= FOUND_BACKGROUND_KILLED;
    keeper->background_killed = false;
    if (keeper->state == SANDBOX_READY)
        memory_folders_review(&keeper->folders);
    memory_folders_report(&keeper->folders, &run->arena, result);
}
