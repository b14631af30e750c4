/* Chooses the way of enforcing a sandbox's limits, and passes the keeper's changes on to it. */
#include "keeper/limits/limiter.h"

#include "keeper/limits/groups.h"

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

static int move_memory_limit(struct limiter *limiter, uint64_t reserve)
{
    uint64_t limit = limiter->plan->limits.memory;
    if (!limiter->ops->set_memory)
        return 0;
    return limiter->ops->set_memory(limiter, limit + limiter->memory_reserve, limit + reserve);
}

void limiter_set_memory_reserve(struct limiter *limiter, uint64_t bytes)
{
    if (bytes == limiter->memory_reserve)
        return;
    if (move_memory_limit(limiter, bytes) == 0)
        limiter->memory_reserve = bytes;
}

int limiter_raise(struct limiter *limiter, const struct limits *before)
{
    const struct plan *plan = limiter->plan;
    uint64_t reserve = limiter->memory_reserve;
    bool sets_memory = plan->limits.memory != before->memory && limiter->ops->set_memory;
    if (sets_memory && limiter->ops->set_memory(limiter, before->memory + reserve,
                                                plan->limits.memory + reserve) < 0)
        return -1;
    if (plan->limits.pids == before->pids)
        return 0;
    enum controller group = plan->placement.enforcement == ENFORCE_CGROUP1 ? CG_PIDS : FIRST_GROUP;
    return group_limit_pids(limiter, group, NULL);
}

void limiter_pause_quota(struct limiter *limiter, bool paused)
{
    if (limiter->paused_quota == paused || !limiter->plan->limits.cpus)
        return;
    limiter->paused_quota = paused;
    limiter->ops->set_quota(limiter);
}
