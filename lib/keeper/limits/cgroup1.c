/* Limits through cgroup v1, nested below the caller's own groups. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/limits/groups.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

enum { NO_QUOTA = -1 };

static int write_quota(const struct limiter *limiter)
{
    int64_t quota = (int64_t)limiter_quota(limiter);
    if (!quota)
        quota = NO_QUOTA;
    if (file_printf(limiter->groups[CG_CPU], "cpu.cfs_quota_us", "%" PRId64, quota) == 0)
        return 0;
    /* The kernel refuses a quota above a parent's, which then limits the sandbox already. */
    if (errno == EINVAL)
        return 0;
    return -1;
}

static int limit_memory(struct limiter *limiter, sbx_error **err)
{
    uint64_t bytes = limiter->plan->limits.memory;
    if (!bytes)
        return 0;
    if (group_set(limiter, CG_MEMORY, "memory.limit_in_bytes", bytes, err) < 0)
        return -1;
    if (group_forbid_swap(limiter, "memory.memsw.limit_in_bytes", bytes, err) < 0)
        return -1;
    /* A group inherits oom_kill_disable. With it, a command out of memory would hang, not die. */
    if (!group_get(limiter, CG_MEMORY, "memory.oom_control", "oom_kill_disable "))
        return 0;
    return group_set(limiter, CG_MEMORY, "memory.oom_control", 0, err);
}

static int limit_cpu(const struct limiter *limiter, sbx_error **err)
{
    if (!limiter->plan->limits.cpus)
        return 0;
    if (write_quota(limiter) < 0)
        return fail_errno(err, "cannot set the cgroup's cpu.cfs_quota_us");
    return 0;
}

/* Init joins through "tasks", because a write to cgroup.procs waits for an RCU grace period. */
static int offer_group_to_init(struct limiter *limiter, enum controller which, sbx_error **err)
{
    int tasks = openat(limiter->groups[which], "tasks", O_WRONLY | O_CLOEXEC);
    if (tasks < 0)
        return fail_errno(err, "cannot open %s/tasks", group_path(limiter, which));
    *vec_push(limiter->arena, &limiter->joins) = tasks;
    const char *target = path_join(limiter->arena, "/sys/fs/cgroup", controller_names[which]);
    group_show(limiter, group_path(limiter, which), target);
    return 0;
}

static int configure(struct limiter *limiter, sbx_error **err)
{
    /* Every controller but cpuset gets a group. The sandbox stays in the caller's cpuset. */
    if (groups_create(limiter, CG_CPUSET, err) < 0)
        return -1;
    if (limit_memory(limiter, err) < 0)
        return -1;
    if (group_limit_pids(limiter, CG_PIDS, err) < 0)
        return -1;
    if (limit_cpu(limiter, err) < 0)
        return -1;
    for (enum controller which = FIRST_GROUP; which < CG_CPUSET; which++)
        if (offer_group_to_init(limiter, which, err) < 0)
            return -1;
    const char *cpuset = limiter->plan->placement.parents[CG_CPUSET];
    if (cpuset)
        group_show(limiter, cpuset, "/sys/fs/cgroup/cpuset");
    return 0;
}

/* If the kernel refuses the alarm, the keeper samples on a timer instead. */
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
