/* What the ways of enforcing limits share. */
#include "keeper/limits/limiter.h"

#include <sys/vfs.h>

/* The kernel's memory for a file in a tmpfs depends on its version and on the length of the name.
 */
enum { INODE_COST_LOW = 1024, INODE_COST_HIGH = 2048 };

void limiter_init(struct limiter *limiter, const struct plan *plan, struct arena *arena,
                  strings *degraded)
{
    static const struct limiter_ops *const ways[] = {[ENFORCE_FALLBACK] = &fallback_ops,
                                                     [ENFORCE_CGROUP1] = &cgroup1_ops,
                                                     [ENFORCE_CGROUP2] = &cgroup2_ops};
    *limiter = (struct limiter){.plan = plan,
                                .ops = ways[plan->placement.enforcement],
                                .arena = arena,
                                .degraded = degraded,
                                .init_group = -1,
                                .alarm = -1};
    for (size_t i = 0; i < CG_COUNT; i++)
        limiter->groups[i] = -1;
}

process_list limiter_processes(const struct limiter *limiter, struct arena *arena)
{
    process_list tree = {0};
    if (!limiter->init)
        return tree;
    if (!limiter->init_alone)
        return process_tree(arena, limiter->init, limiter->plan->kernel.lacks_subreapers);
    vec_push(arena, &tree)->reaped_cpu = limiter->cpu_so_far;
    return tree;
}

void limiter_sample(struct limiter *limiter)
{
    limiter->ops->sample(limiter);
    /* A cgroup has the total, but not each command's share. */
    if (limiter->accounts.command_of && !limiter->watchdog) {
        cleanup_arena struct arena scratch = {0};
        process_list tree = limiter_processes(limiter, &scratch);
        cpu_accounts_update(&limiter->accounts, &tree);
    }
}

void limiter_set_memory_reserve(struct limiter *limiter, uint64_t bytes)
{
    uint64_t limit = limiter->plan->limits.memory;
    if (bytes == limiter->memory_reserve)
        return;
    if (limiter->ops->set_memory &&
        limiter->ops->set_memory(limiter, limit + limiter->memory_reserve, limit + bytes) < 0)
        return;
    limiter->memory_reserve = bytes;
}

static uint64_t memory_in_folder(int folder, uint64_t inode_cost)
{
    struct statfs space;
    if (fstatfs(folder, &space) < 0)
        return 0;
    uint64_t inodes = space.f_files - smaller(space.f_files, space.f_ffree);
    return (space.f_blocks - space.f_bfree) * (uint64_t)space.f_bsize + inodes * inode_cost;
}

static uint64_t memory_in_folders(const struct limiter *limiter, uint64_t inode_cost)
{
    uint64_t bytes = 0;
    each (folder, limiter->memory_folders)
        bytes += memory_in_folder(*folder, inode_cost);
    return bytes;
}

uint64_t limiter_memory_in_folder(int folder)
{
    return memory_in_folder(folder, INODE_COST_LOW);
}

uint64_t limiter_memory_in_folders(const struct limiter *limiter)
{
    return memory_in_folders(limiter, INODE_COST_LOW);
}

bool limiter_files_exceed(struct limiter *limiter, uint64_t bytes)
{
    if (!limiter->ops->memory_held)
        return memory_in_folders(limiter, INODE_COST_LOW) > bytes;
    /* Each of the two can only be too high. */
    return memory_in_folders(limiter, INODE_COST_HIGH) > bytes &&
           limiter->ops->memory_held(limiter) > bytes;
}

void limiter_pause_quota(struct limiter *limiter, bool paused)
{
    if (limiter->paused_quota != paused && limiter->plan->limits.cpus) {
        limiter->paused_quota = paused;
        limiter->ops->set_quota(limiter);
    }
}

uint64_t limiter_pids(const struct limiter *limiter)
{
    return limiter->plan->limits.pids == 1 ? 2 : limiter->plan->limits.pids;
}

uint64_t limiter_quota(const struct limiter *limiter)
{
    return limiter->paused_quota ? 0 : limiter->plan->limits.cpus * QUOTA_PERIOD / ONE_CPU;
}
