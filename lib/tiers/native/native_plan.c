/* The native tier, for the caller: namespaces, with Landlock as a second wall. */
#include "caller/plan/steps.h"
#include "common/host/landlock.h"

static void list_shortfalls(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (plan->landlock_abi < LANDLOCK_USABLE)
        add_shortfall(planner, "landlock: no second wall, because the kernel lacks ABI 2");
    if (plan->host_network && plan->landlock_abi < LANDLOCK_SCOPES)
        add_shortfall(planner, "abstract-sockets: the host's are reachable under --network host "
                               "(needs Landlock ABI 6)");
    bool shows_folders = plan_has_mount_with(plan, MOUNT_CALLERS | MOUNT_IS_FOLDER);
    if (shows_folders && plan->landlock_abi < LANDLOCK_SOCKET_PATHS)
        add_shortfall(planner, "mounted-sockets: the host's sockets in mounted folders are "
                               "reachable (needs Landlock ABI 9)");
}

const struct tier native_tier = {
    .runtime = "native",
    .name = "native",
    .has_mounts = true,
    .watches_connections = true,
    .list_shortfalls = list_shortfalls,
};
