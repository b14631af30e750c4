/* What the ways of enforcing limits share. */
#include "limits/limiter.h"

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
                                .birthplace = -1,
                                .alarm = -1};
    for (size_t i = 0; i < CG_COUNT; i++)
        limiter->groups[i] = -1;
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
