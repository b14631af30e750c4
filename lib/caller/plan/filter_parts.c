/* Joins the policy's profile with the built-in parts that this sandbox needs. */
#include "caller/filter/filter.h"
#include "caller/plan/steps.h"

static bool needs_tcp(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    if (settings->allowed.count || settings->published.count)
        return true;
    return settings->host_network || planner->tier->needs_tcp_sockets;
}

static bool writes_host(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_BIND && (mount->flags & MOUNT_WRITABLE))
            return true;
    return false;
}

/* The parts are in seccomp-profiles/parts, each with its reason. */
static strings choose_parts(const struct planner *planner)
{
    struct arena *arena = planner->arena;
    const struct plan *plan = planner->plan;
    strings parts = {0};
    if (equal(planner->settings->seccomp, "strict"))
        strings_add(arena, &parts, needs_tcp(planner) ? "tcp-only" : "pairs-only");
    for (const char *const *part = planner->tier->filter_parts; part && *part; part++)
        strings_add_once(arena, &parts, *part);
    if (writes_host(plan))
        strings_add(arena, &parts, "no-setuid");
    if (plan->identity.uid == 0)
        strings_add(arena, &parts, "quiet-chown");
    if (planner->tier->watches_connections && !plan->host_network)
        strings_add(arena, &parts, "watch");
    if (plan->protection.has_stand_ins)
        strings_add(arena, &parts, "stand-ins");
    return parts;
}

int plan_filter(struct planner *planner)
{
    const char *profile = planner->settings->seccomp;
    struct plan *plan = planner->plan;
    strings parts = choose_parts(planner);
    if (planner->arena->failed)
        return fail_memory(planner->err);
    program_chain(planner->arena, &plan->filter, &planner->resolved->profile);
    each (name, parts) {
        program part = filter_builtin(*name);
        program_chain(planner->arena, &plan->filter, &part);
    }
    if (plan->filter.count > BPF_MAXINSNS)
        return fail(planner->err, E2BIG, "%s is too long for the kernel (use fewer argument rules)",
                    profile);
    plan->own_filter = index_of(WORDS("default", "strict"), profile) < 0;
    /*
     * Loading the filter is a sixth of a short command's time, so init shares its own where it can.
     * It can work only under the default profile, and only if it need not connect to a port.
     */
    if (!equal(profile, "default") || plan->published.count)
        plan->init.shares_filter = false;
    return 0;
}
