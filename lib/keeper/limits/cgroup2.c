/* Limits through cgroup v2. */
#include "common/base/file.h"
#include "keeper/limits/groups.h"

#include <inttypes.h>
#include <poll.h>

static int before_init(struct limiter *limiter, sbx_error **err)
{
    if (groups_create(limiter, 1, err) < 0)
        return -1;
    limiter->init_group = limiter->groups[FIRST_GROUP];
    return 0;
}

static int write_quota(const struct limiter *limiter)
{
    if (limiter->plan->placement.lacks_cpu)
        return 0;
    if (!limiter_quota(limiter))
        return file_printf(limiter->groups[FIRST_GROUP], "cpu.max", "max");
    return file_printf(limiter->groups[FIRST_GROUP], "cpu.max", "%" PRIu64 " %d",
                       limiter_quota(limiter), QUOTA_PERIOD);
}

static int limit_memory(struct limiter *limiter, sbx_error **err)
{
    const struct plan *plan = limiter->plan;
    if (!plan->limits.memory)
        return 0;
    if (group_set(limiter, FIRST_GROUP, "memory.max", plan->limits.memory, err) < 0)
        return -1;
    if (group_forbid_swap(limiter, "memory.swap.max", 0, err) < 0)
        return -1;
    /* With memory.oom.group, the kernel kills all of the group's processes, init included. */
    bool kill_together = !plan->keeper.survives_oom;
    return group_set(limiter, FIRST_GROUP, "memory.oom.group", kill_together, err);
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    if (limit_memory(limiter, err) < 0)
        return -1;
    if (group_limit_pids(limiter, FIRST_GROUP, err) < 0)
        return -1;
    if (limiter->plan->limits.cpus && write_quota(limiter) < 0)
        return fail_errno(err, "cannot set the cgroup's cpu.max");
    group_show(limiter, group_path(limiter, FIRST_GROUP), "/sys/fs/cgroup");
    return 0;
}

static void arm(struct limiter *limiter)
{
    limiter->alarm = openat(limiter->groups[FIRST_GROUP], "memory.events", O_RDONLY | O_CLOEXEC);
    limiter->alarm_events = POLLPRI;
}

/* Reading memory.events is what clears its poll event. */
static void clear_alarm(struct limiter *limiter)
{
    char events[256];
    if (limiter->alarm < 0)
        return;
    if (pread(limiter->alarm, events, sizeof events, 0) < 0)
        fd_close(&limiter->alarm);
}

static void sample(struct limiter *limiter)
{
    struct usage *usage = &limiter->usage;
    clear_alarm(limiter);
    uint64_t peak = group_get(limiter, FIRST_GROUP, "memory.peak", "");
    /* Linux before 5.19 has no memory.peak, so the largest sample stands in for it. */
    if (!peak)
        peak = group_get(limiter, FIRST_GROUP, "memory.current", "");
    usage->peak_memory = larger(usage->peak_memory, peak);
    usage->cpu = group_get(limiter, FIRST_GROUP, "cpu.stat", "usage_usec ");
    usage->oom_kills = group_get(limiter, FIRST_GROUP, "memory.events", "oom_kill ");
    usage->pids_refusals = group_get(limiter, FIRST_GROUP, "pids.events", "max ");
}

static void set_quota(struct limiter *limiter)
{
    (void)write_quota(limiter);
}

static void kill_all(struct limiter *limiter)
{
    (void)file_printf(limiter->groups[FIRST_GROUP], "cgroup.kill", "1");
}

static int set_memory(struct limiter *limiter, uint64_t before, uint64_t bytes)
{
    (void)before;
    return group_set(limiter, FIRST_GROUP, "memory.max", bytes, NULL);
}

static uint64_t memory_held(struct limiter *limiter)
{
    return group_memory_held(limiter, FIRST_GROUP, "memory.current");
}

const struct limiter_ops cgroup2_ops = {
    .before_init = before_init,
    .configure = configure,
    .arm = arm,
    .sample = sample,
    .set_quota = set_quota,
    .set_memory = set_memory,
    .memory_held = memory_held,
    .kill = kill_all,
    .destroy = groups_remove,
};
