/* The native tier, for the caller: namespaces, with Landlock as a second wall. */
#include "caller/plan/steps.h"
#include "common/host/landlock.h"
#include "common/protect/snapshot.h"

/* The keeper reads a stand-in into its own memory, so this is what a snapshot may hold. */
static void add_stand_ins(struct planner *planner)
{
    add_mount(planner,
              (struct mount){.kind = MOUNT_TMPFS,
                             .flags = MOUNT_IS_FOLDER | MOUNT_WRITABLE | MOUNT_STRICT_ATIME,
                             .target = STAND_INS_FOLDER,
                             .size = SNAPSHOT_BYTES_MAX,
                             .inodes = SNAPSHOT_ENTRIES_MAX});
    plan_sort_mounts(planner->plan);
    planner->plan->protection.has_stand_ins = true;
}

/* The kernel mounts a new /proc only where one with nothing mounted in it exists. Init hides it. */
static void prepare_nesting(struct planner *planner)
{
    add_mount(planner, (struct mount){.kind = MOUNT_PROC,
                                      .flags = MOUNT_IS_FOLDER,
                                      .target = WHOLE_PROC_FOLDER "/proc"});
    plan_sort_mounts(planner->plan);
    planner->plan->init.hands_over_namespaces = true;
    add_shortfall(
        planner,
        "landlock: no second wall for files, because it would forbid a nested sandbox's mounts");
    if (!planner->plan->nesting.has_cgroups)
        add_shortfall(planner, "nesting: no cgroup namespace can be made, because a command could "
                               "lift its limits through one");
}

/* Only the keeper knows which file each guard is meant for, so it lays them. */
static int adapt_plan(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (plan->nesting.is_allowed)
        prepare_nesting(planner);
    bool has_project = plan_has_mount_with(plan, MOUNT_PROJECT | MOUNT_IS_FOLDER);
    bool has_guards = has_project || plan->hidden.count;
    /* A mask laid early would keep a cow workspace from forgetting the names on the way to it. */
    if (plan->use == USE_AS_SPARE && !plan->kernel.old_mount_api)
        plan->keeper.guards_early = has_guards && !plan->protection.watches_overlay;
    /* mount(2) takes a descriptor only through /proc/self, which the keeper's helper lacks. */
    if (plan->kernel.old_mount_api || (!has_project && !plan->protection.watches_overlay))
        return 0;
    plan->guards = GUARDS_BY_KEEPER;
    plan->init.hands_over_namespaces = true;
    /* Init would be idle while the keeper lays the guards, so it loads the filter meanwhile. */
    if (plan->use == USE_AT_ONCE) {
        plan->init.filters_early = true;
        plan->init.shares_filter = true;
    }
    if (has_project && planner->resolved->settings.protection != PROTECTION_READ_ONLY)
        add_stand_ins(planner);
    return 0;
}

static void list_shortfalls(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (plan->landlock_abi < LANDLOCK_USABLE)
        add_shortfall(planner, "landlock: no second wall, because the kernel lacks ABI 2");
    if (plan->host_network && plan->landlock_abi < LANDLOCK_SCOPES)
        add_shortfall(planner, "abstract-sockets: the host's are reachable under --network host "
                               "(needs Landlock ABI 6)");
    bool shows_folders = plan_has_mount_with(plan, MOUNT_CALLERS | MOUNT_IS_FOLDER);
    if (shows_folders && plan->nesting.is_allowed)
        add_shortfall(planner, "mounted-sockets: the host's sockets in mounted folders are "
                               "reachable, because of --security-opt nesting");
    else if (shows_folders && plan->landlock_abi < LANDLOCK_SOCKET_PATHS)
        add_shortfall(planner, "mounted-sockets: the host's sockets in mounted folders are "
                               "reachable (needs Landlock ABI 9)");
}

const struct tier native_tier = {
    .runtime = "native",
    .name = "native",
    .has_mounts = true,
    .has_stand_ins = true,
    .can_nest = true,
    .watches_connections = true,
    .adapt_plan = adapt_plan,
    .list_shortfalls = list_shortfalls,
};
