/* When the sandbox's usage is measured, and what follows from it. */
#include "keeper/keeper.h"

#include <sys/vfs.h>

#define TICK (20 * MILLISECOND)
/* Under cgroup v1 the alarm comes before the kill that it announces is counted. */
#define ALERT_TICK (2 * MILLISECOND)
#define ALERT_SPAN (200 * MILLISECOND)

static bool needs_ticks(const struct keeper *keeper)
{
    const struct limits *limits = &keeper->plan.limits;
    bool limited = limits->memory || limits->cpus || limits->pids;
    bool watchdog = keeper->plan.placement.enforcement == ENFORCE_FALLBACK;
    each_run (run, keeper)
        if (run->state == RUN_RUNNING && (run->cpu_time || !keeper->armed || (watchdog && limited)))
            return true;
    return (keeper->limiter.wants_ticks && limited) || clock_now() < keeper->alert_until;
}

void budget_watch(struct keeper *keeper, struct watch *watch)
{
    if (keeper->state != SANDBOX_READY)
        return;
    watch_add(watch, keeper->limiter.alarm, keeper->limiter.alarm_events);
    if (!needs_ticks(keeper)) {
        keeper->next_sample = 0;
        return;
    }
    uint64_t now = clock_now();
    if (!keeper->next_sample)
        keeper->next_sample = now + (now < keeper->alert_until ? ALERT_TICK : TICK);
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

void budget_check(struct keeper *keeper)
{
    const struct usage *usage = &keeper->limiter.usage;
    if (keeper->state >= SANDBOX_DYING)
        return;
    limiter_call(&keeper->limiter, sample);
    /* In a session the victim may be anybody's, so there a command's own status decides. */
    bool whole = !keeper->plan.lasting || keeper->init.channel.fd < 0;
    each_run (run, keeper) {
        if (run->state >= RUN_ENDING)
            continue;
        if (whole && usage->oom_kills > run->before.oom_kills) {
            run_end(keeper, run, SBX_OOM, NULL);
        } else if (run->cpu_time && usage->cpu - run->before.cpu >= run->cpu_time) {
            run->result.limits_hit |= SBX_LIMIT_CPU_TIME;
            run_end(keeper, run, SBX_TIMEOUT, NULL);
        }
    }
}

static void find_full_folders(const struct keeper *keeper, struct run *run)
{
    size_t next = 0;
    struct statfs space;
    each (mount, keeper->plan.mounts) {
        if (!mount_in_memory(mount) || next == keeper->limiter.memory_folders.count)
            continue;
        if (fstatfs(keeper->limiter.memory_folders.items[next++], &space) == 0 && space.f_blocks &&
            (space.f_bavail <= space.f_blocks / 100 || (space.f_files && !space.f_ffree)))
            *vec_push(&run->arena, &run->result.full_folders) = mount->target;
    }
}

void budget_account(struct keeper *keeper, struct run *run)
{
    const struct usage *usage = &keeper->limiter.usage;
    struct result *result = &run->result;
    result->cpu = usage->cpu - smaller(usage->cpu, run->before.cpu);
    result->peak_memory = usage->peak_memory;
    if (usage->oom_kills > run->before.oom_kills)
        result->limits_hit |= SBX_LIMIT_MEMORY;
    if (usage->pids_refusals > run->before.pids_refusals)
        result->limits_hit |= SBX_LIMIT_PIDS;
    if (result->exit_code != 0)
        find_full_folders(keeper, run);
}
