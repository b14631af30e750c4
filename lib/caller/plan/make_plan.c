/* Makes a plan: the steps, in their order. */
#include "caller/plan/steps.h"
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/protect/pending_store.h"

#include <sched.h>

/* A runtime starts about this many threads for each CPU that it sees. */
enum { THREADS_FOR_A_CPU = 8 };

/* Threads count against the process limit, so with no CPU limit that one decides. 0 means all. */
static unsigned visible_cpus(const struct limits *limits)
{
    uint64_t count = CPU_SETSIZE;
    if (limits->cpus)
        count = whole_cpus(limits);
    else if (limits->pids)
        count = larger(limits->pids / THREADS_FOR_A_CPU, 1);
    if (count >= CPU_SETSIZE)
        return 0;
    return (unsigned)count;
}

static struct plan copy_settings(const struct resolved_policy *resolved)
{
    const struct settings *settings = &resolved->settings;
    return (struct plan){
        .tier = settings->tier,
        .kernel.old_mount_api = resolved->old_mount_api,
        .stop_on_violation = settings->stop_on_violation,
        .identity = resolved->identity,
        .nesting = resolved->nesting,
        .limits = settings->limits,
        .placement = resolved->placement,
        .ulimits = {settings->ulimits.items, settings->ulimits.count},
        .visible_cpus = visible_cpus(&settings->limits),
        .landlock_abi = resolved->landlock_abi,
        .hostname = text_or(settings->hostname, "sandbox"),
        .host_network = settings->host_network,
        .allowed = settings->allowed,
        .reads_requests = interception_is_needed(&settings->interception),
        .published = {settings->published.items, settings->published.count},
    };
}

/* An MCP host gives up on a call after about a minute. */
static uint64_t ask_timeout(const struct settings *settings)
{
    if (!settings->asks)
        return 0;
    if (settings->ask_timeout)
        return settings->ask_timeout;
    return 45 * SECOND;
}

/* A guest catches only the ports that it was started with, and the other tier has no sockets. */
static bool can_take_hosts(const struct resolved_policy *resolved, const struct plan *plan)
{
    if (resolved->readiness == READY_NONE || plan->host_network)
        return false;
    /* A guest's network is laid out for the hosts that it starts with. */
    if (!resolved_tier(resolved)->watches_connections || resolved_tier(resolved)->has_own_kernel)
        return false;
    if (plan_has_hosts(plan))
        return true;
    /* Without a host, this profile lets commands make no socket. */
    if (equal(resolved->settings.seccomp, "strict"))
        return false;
    return resolved->readiness == READY_ALL || plan_is_session(plan);
}

static const char *default_workdir(const struct planner *planner)
{
    if (planner->plan->workspace)
        return planner->plan->workspace;
    if (planner->resolved->image.workdir)
        return planner->resolved->image.workdir;
    if (planner->settings->image)
        return "/";
    return planner->plan->home;
}

static void plan_workdir(struct planner *planner)
{
    struct plan *plan = planner->plan;
    plan->workdir = default_workdir(planner);
    if (planner->settings->workdir)
        plan->workdir = path_clean(planner->arena, plan->workdir, planner->settings->workdir);
}

static void list_limit_shortfalls(struct planner *planner)
{
    const struct placement *placement = &planner->plan->placement;
    const struct limits *limits = &planner->plan->limits;
    if (placement->obstacle && has_any_limit(limits))
        add_shortfall(planner, arena_printf(planner->arena, "limits: approximate, because %s",
                                            placement->obstacle));
    if (placement->lacks_cpu && limits->cpus)
        add_shortfall(planner,
                      "cpu: --cpus is not enforced, because the cpu controller is not delegated");
}

static void list_protection_shortfall(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (planner->settings->protection == PROTECTION_READ_ONLY || plan->protection.has_stand_ins)
        return;
    if (planner->tier->has_mounts && plan_has_mount_with(plan, MOUNT_PROJECT | MOUNT_IS_FOLDER))
        add_shortfall(planner, arena_printf(planner->arena,
                                            "protected-files: read-only, because --runtime %s has "
                                            "no stand-ins for them here",
                                            planner->tier->runtime));
}

/* Git would take the host's versions for the command's own edits, and commit them. */
static void list_unshown_changes(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    cleanup_store struct pending_store store = STORE_NONE;
    if (!resolved->workspace || planner->settings->workspace_mode == WORKSPACE_RW)
        return;
    if (store_open(&store, &resolved->stores, resolved->workspace) == 0 &&
        store_has_changes(&store))
        add_shortfall(planner,
                      "pending: the workspace has pending changes to protected files, which only a "
                      "writable one shows (first use sbx-ctl apply or discard on it)");
}

static int take_steps(struct planner *planner)
{
    const struct tier *tier = planner->tier;
    if (plan_mounts(planner) < 0)
        return -1;
    const char *learned = planner->settings->learn;
    if (learned && check_stays_inside(planner, learned, path_real_so_far(planner->arena, learned),
                                      "--learn") < 0)
        return -1;
    if (plan_masks(planner) < 0)
        return -1;
    if (tier->adapt_plan && tier->adapt_plan(planner) < 0)
        return -1;
    if (plan_filter(planner) < 0)
        return -1;
    plan_environment(planner);
    plan_workdir(planner);
    if (!tier->has_own_limits)
        list_limit_shortfalls(planner);
    list_protection_shortfall(planner);
    list_unshown_changes(planner);
    if (tier->list_shortfalls)
        tier->list_shortfalls(planner);
    return 0;
}

static struct planner new_planner(struct arena *arena, const struct resolved_policy *resolved,
                                  struct plan *plan, sbx_error **err)
{
    return (struct planner){.arena = arena,
                            .resolved = resolved,
                            .settings = &resolved->settings,
                            .tier = resolved_tier(resolved),
                            .plan = plan,
                            .err = err};
}

int plan_make(struct arena *arena, const struct resolved_policy *resolved, enum sandbox_use use,
              struct plan *plan, sbx_error **err)
{
    struct planner planner = new_planner(arena, resolved, plan, err);
    *plan = copy_settings(resolved);
    plan_set_use(plan, use);
    plan->ask_timeout = ask_timeout(&resolved->settings);
    plan->takes_hosts = can_take_hosts(resolved, plan);
    bool is_live_session = resolved->readiness != READY_NONE && plan_is_session(plan);
    plan->takes_limits = is_live_session && !planner.tier->has_own_kernel;
    plan->keeper.learns = resolved->settings.learn != NULL;
    sticky_error_reset();
    int result = take_steps(&planner);
    /* Without memory a step sees empty strings, and its own error would mislead. */
    if (arena->failed)
        return fail_memory(err);
    if (result < 0)
        return -1;
    if (sticky_error_check("look at the files to show and to hide", err) < 0)
        return -1;
    return plan_searched(&planner);
}

int plan_for_keeper(struct arena *arena, const struct resolved_policy *resolved,
                    const struct plan *plan, struct plan *out, sbx_error **err)
{
    struct planner planner = new_planner(arena, resolved, out, err);
    if (planner.tier->wrap_plan)
        return planner.tier->wrap_plan(&planner, plan);
    *out = *plan;
    return 0;
}
