/* Answers questions about a limiter, for the keeper and for each way of enforcing limits. */
#include "keeper/limits/limiter.h"

#include <sys/vfs.h>

/* What the kernel spends on a file in a tmpfs depends on its version and the name's length. */
enum { INODE_COST_LOW = 1024, INODE_COST_HIGH = 2048 };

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
    /* Both figures are upper bounds of what the files take, so both must lie above `bytes`. */
    if (memory_in_folders(limiter, INODE_COST_HIGH) <= bytes)
        return false;
    return limiter->ops->memory_held(limiter) > bytes;
}

uint64_t limiter_pids(const struct limiter *limiter)
{
    if (limiter->plan->limits.pids == 1)
        return 2;
    return limiter->plan->limits.pids;
}

uint64_t limiter_quota(const struct limiter *limiter)
{
    if (limiter->paused_quota)
        return 0;
    return limiter->plan->limits.cpus * QUOTA_PERIOD / ONE_CPU;
}
