/* Refuses a grant that would lower a limit. */
#include "caller/live/live.h"

#include <sys/resource.h>

/* 0 stands for no limit. */
static bool is_lower(uint64_t wanted, uint64_t now)
{
    return wanted && (!now || wanted < now);
}

/* Without a --ulimit, commands inherit this process's limit. */
static struct ulimit ulimit_now(const struct settings *now, int resource)
{
    struct rlimit own = {0};
    each (limit, now->ulimits)
        if (limit->resource == resource)
            return *limit;
    (void)getrlimit((__rlimit_resource_t)resource, &own);
    return (struct ulimit){resource, own.rlim_cur, own.rlim_max};
}

static bool lowers_ulimit(const struct settings *wanted, const struct settings *now)
{
    each (limit, wanted->ulimits) {
        struct ulimit old = ulimit_now(now, limit->resource);
        if (limit->soft < old.soft || limit->hard < old.hard)
            return true;
    }
    return false;
}

static const char *first_lowered(const struct settings *wanted, const struct settings *now,
                                 bool is_server)
{
    /* A server with no --timeout has a short one of its own for each call, which this replaces. */
    bool replaces_default = is_server && !now->timeout;
    if (!replaces_default && is_lower(wanted->timeout, now->timeout))
        return "timeout";
    if (is_lower(wanted->cpu_time, now->cpu_time))
        return "cpu-time";
    if (is_lower(wanted->limits.memory, now->limits.memory))
        return "memory";
    if (is_lower(wanted->limits.pids, now->limits.pids))
        return "pids-limit";
    if (is_lower(wanted->limits.cpus, now->limits.cpus))
        return "cpus";
    return lowers_ulimit(wanted, now) ? "ulimit" : NULL;
}

int check_no_lower_limit(const sbx_live *live, const sbx_policy *policy, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct settings now;
    struct settings wanted;
    if (policy_resolve(live->policy, &arena, &now, err) < 0)
        return -1;
    if (policy_resolve(policy, &arena, &wanted, err) < 0)
        return -1;
    const char *option = first_lowered(&wanted, &now, live->pool->links->is_server);
    if (!option)
        return 0;
    return fail(err, EINVAL,
                "%s cannot take --%s %s, which is lower than what it has now, so nothing was "
                "allowed or saved (allow only widens; for a lower limit, stop it and start it "
                "again with that option)",
                live->name, option, sbx_policy_get(policy, option));
}
