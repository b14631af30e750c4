/* Limits through cgroup v2. */
#include "common/base/file.h"
#include "keeper/limits/groups.h"

#include <inttypes.h>
#include <poll.h>

static int before_init(struct limiter *limiter, sbx_error **err)
{
    if (groups_create(limiter, 1, err) < 0)
        return -1;
    limiter->init_group = limiter->groups[0];
    return 0;
}

static int write_quota(const struct limiter *limiter)
{
    if (limiter->plan->placement.lacks_cpu)
        return 0;
    if (!limiter_quota(limiter))
        return file_printf(limiter->groups[0], "cpu.max", "max");
    return file_printf(limiter->groups[0], "cpu.max", "%" PRIu64 " %d", limiter_quota(limiter),
                       QUOTA_PERIOD);
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    const struct plan *plan = limiter->plan;
    /* A session survives its commands, so there the kernel takes single processes, never init. */
    if (plan->limits.memory &&
        (group_set(limiter, 0, "memory.max", plan->limits.memory, err) < 0 ||
         group_forbid_swap(limiter, "memory.swap.max", 0, err) < 0 ||
         group_set(limiter, 0, "memory.oom.group", !plan->keeper.survives_oom, err) < 0))
        return -1;
    if (plan->limits.pids && group_set(limiter, 0, "pids.max", limiter_pids(limiter), err) < 0)
        return -1;
    if (plan->limits.cpus && write_quota(limiter) < 0)
        return fail_errno(err, "cannot set the cgroup's cpu.max");
    group_show(limiter, group_path(limiter, 0), "/sys/fs/cgroup");
    return 0;
}

static void arm(struct limiter *limiter)
{
    limiter->alarm = openat(limiter->groups[0], "memory.events", O_RDONLY | O_CLOEXEC);
    limiter->alarm_events = POLLPRI;
}

static void sample(struct limiter *limiter)
{
    struct usage *usage = &limiter->usage;
    char events[256];
    /* Reading the file is what clears the alarm. */
    if (limiter->alarm >= 0 && pread(limiter->alarm, events, sizeof events, 0) < 0)
        fd_close(&limiter->alarm);
    uint64_t peak = group_get(limiter, 0, "memory.peak", "");
    usage->peak_memory =
        larger(usage->peak_memory, peak ? peak : group_get(limiter, 0, "memory.current", ""));
    usage->cpu = group_get(limiter, 0, "cpu.stat", "usage_usec ");
    usage->oom_kills = group_get(limiter, 0, "memory.events", "oom_kill ");
    usage->pids_refusals = group_get(limiter, 0, "pids.events", "max ");
}

static void set_quota(struct limiter *limiter)
{
    (void)write_quota(limiter);
}

static void kill_all(struct limiter *limiter)
{
    (void)file_printf(limiter->groups[0], "cgroup.kill", "1");
}

static int set_memory(struct limiter *limiter, uint64_t before, uint64_t bytes)
{
    (void)before;
    return group_set(limiter, 0, "memory.max", bytes, NULL);
}

static uint64_t memory_held(struct limiter *limiter)
{
    return group_memory_held(limiter, 0, "memory.current");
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
