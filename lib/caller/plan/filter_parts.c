/* Joins the policy's profile with the built-in parts that this sandbox needs. */
#include "caller/filter/filter.h"
#include "caller/plan/steps.h"

static bool needs_tcp(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    if (plan_has_hosts(planner->plan) || settings->published.count)
        return true;
    return settings->host_network || planner->tier->needs_tcp_sockets;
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
    if (plan_writes_host(plan))
        strings_add(arena, &parts, "no-setuid");
    if (plan_writes_host(plan) && !plan->nesting.is_allowed)
        strings_add(arena, &parts, "no-openat2");
    if (plan->identity.uid == 0)
        strings_add(arena, &parts, "quiet-chown");
    if (planner->tier->watches_connections && !plan->host_network)
        strings_add(arena, &parts, "watch");
    if (plan->protection.has_stand_ins)
        strings_add(arena, &parts, "stand-ins");
    if (plan->nesting.is_allowed && plan_writes_host(plan))
        strings_add(arena, &parts, "nested-writes");
    if (plan->keeper.learns)
        strings_add(arena, &parts, "learn");
    return parts;
}

/* The operator's own profile says for itself which calls a nested sandbox may make. */
static void add_profile(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (!plan->nesting.is_allowed || plan->own_filter) {
        program_chain(planner->arena, &plan->filter, &planner->resolved->profile);
        return;
    }
    program nesting = filter_builtin("nesting");
    program_chain(planner->arena, &plan->filter, &nesting);
    program_chain_otherwise(planner->arena, &plan->filter, &planner->resolved->profile);
}

/* In a nested namespace, other numbers stand for the command's own ids. */
static void add_id_check(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (plan->identity.uid == 0 || plan->nesting.is_allowed || !planner->tier->has_mounts)
        return;
    program check = filter_for_foreign_ids(planner->arena, &plan->identity);
    program_chain(planner->arena, &plan->filter, &check);
}

int plan_filter(struct planner *planner)
{
    const char *profile = planner->settings->seccomp;
    struct plan *plan = planner->plan;
    strings parts = choose_parts(planner);
    if (planner->arena->failed)
        return fail_memory(planner->err);
    plan->own_filter = index_of(WORDS("default", "strict"), profile) < 0;
    add_profile(planner);
    add_id_check(planner);
    each (name, parts) {
        program part = filter_builtin(*name);
        program_chain(planner->arena, &plan->filter, &part);
    }
    if (plan->filter.count > BPF_MAXINSNS)
        return fail(planner->err, E2BIG, "%s is too long for the kernel (use fewer argument rules)",
                    profile);
    /*
     * Loading the filter is a sixth of a short command's time, so init shares its own where it can.
     * It can work only under the default profile, and only if it need not connect to a port.
     * With --learn, its own lookups would be taken for the command's.
     */
    if (!equal(profile, "default") || plan->published.count || plan->keeper.learns)
        plan->init.shares_filter = false;
    return 0;
}
