/* Limits through cgroup v1, nested below the caller's own groups. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/limits/groups.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

static int write_quota(const struct limiter *limiter)
{
    int64_t quota = limiter_quota(limiter) ? (int64_t)limiter_quota(limiter) : -1;
    int result = file_printf(limiter->groups[CG_CPU], "cpu.cfs_quota_us", "%" PRId64, quota);
    /* EINVAL: a parent's quota is already tighter. */
    return result < 0 && errno != EINVAL ? -1 : 0;
}

static int set_limits(struct limiter *limiter, sbx_error **err)
{
    const struct limits *limits = &limiter->plan->limits;
    /* A parent's choice to hang instead of killing would be inherited. */
    if (limits->memory &&
        (group_set(limiter, CG_MEMORY, "memory.limit_in_bytes", limits->memory, err) < 0 ||
         group_forbid_swap(limiter, "memory.memsw.limit_in_bytes", limits->memory, err) < 0 ||
         (group_get(limiter, CG_MEMORY, "memory.oom_control", "oom_kill_disable ") &&
          group_set(limiter, CG_MEMORY, "memory.oom_control", 0, err) < 0)))
        return -1;
    if (limits->pids && group_set(limiter, CG_PIDS, "pids.max", limiter_pids(limiter), err) < 0)
        return -1;
    if (limits->cpus && write_quota(limiter) < 0)
        return fail_errno(err, "cannot set the cgroup's cpu.cfs_quota_us");
    return 0;
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    const char *cpuset = limiter->plan->placement.parents[CG_CPUSET];
    if (groups_create(limiter, CG_CPUSET, err) < 0 || set_limits(limiter, err) < 0)
        return -1;
    for (enum controller which = 0; which < CG_CPUSET; which++) {
        /* Moving one thread through "tasks" avoids the wait for RCU that cgroup.procs has. */
        int tasks = openat(limiter->groups[which], "tasks", O_WRONLY | O_CLOEXEC);
        if (tasks < 0)
            return fail_errno(err, "cannot open %s/tasks", group_path(limiter, which));
        *vec_push(limiter->arena, &limiter->joins) = tasks;
        group_show(limiter, group_path(limiter, which),
                   path_join(limiter->arena, "/sys/fs/cgroup", controller_names[which]));
    }
    if (cpuset)
        group_show(limiter, cpuset, "/sys/fs/cgroup/cpuset");
    return 0;
}

static void arm(struct limiter *limiter)
{
    int group = limiter->groups[CG_MEMORY];
    cleanup_fd int control = openat(group, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    limiter->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    limiter->alarm_events = POLLIN;
    if (file_printf(group, "cgroup.event_control", "%d %d", limiter->alarm, control) < 0) {
        fd_close(&limiter->alarm);
        limiter->wants_ticks = true;
    }
}

static void sample(struct limiter *limiter)
{
    eventfd_t alarms;
    if (limiter->alarm >= 0)
        (void)eventfd_read(limiter->alarm, &alarms);
    limiter->usage = (struct usage){
        .cpu = group_get(limiter, CG_CPUACCT, "cpuacct.usage", "") / 1000,
        .peak_memory = group_get(limiter, CG_MEMORY, "memory.max_usage_in_bytes", ""),
        .oom_kills = group_get(limiter, CG_MEMORY, "memory.oom_control", "oom_kill "),
        .pids_refusals = group_get(limiter, CG_PIDS, "pids.events", "max "),
    };
}

static void set_quota(struct limiter *limiter)
{
    (void)write_quota(limiter);
}

static int set_memory_and_swap(const struct limiter *limiter, uint64_t bytes)
{
    static const char file[] = "memory.memsw.limit_in_bytes";
    if (!file_exists(limiter->groups[CG_MEMORY], file))
        return 0;
    return group_set(limiter, CG_MEMORY, file, bytes, NULL);
}

/* At no moment may the limit on memory lie above the one on memory and swap. */
static int set_memory(struct limiter *limiter, uint64_t before, uint64_t bytes)
{
    if (bytes > before && set_memory_and_swap(limiter, bytes) < 0)
        return -1;
    if (group_set(limiter, CG_MEMORY, "memory.limit_in_bytes", bytes, NULL) < 0)
        return -1;
    if (bytes < before)
        (void)set_memory_and_swap(limiter, bytes);
    return 0;
}

static uint64_t memory_held(struct limiter *limiter)
{
    return group_memory_held(limiter, CG_MEMORY, "memory.usage_in_bytes");
}

const struct limiter_ops cgroup1_ops = {
    .configure = configure,
    .arm = arm,
    .sample = sample,
    .set_quota = set_quota,
    .set_memory = set_memory,
    .memory_held = memory_held,
    .destroy = groups_remove,
};
