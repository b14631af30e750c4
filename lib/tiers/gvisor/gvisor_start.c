/* The gVisor tier, in the keeper and the bridge: starts runsc in a native sandbox. */
#include "tiers/guest/bridge.h"
#include "tiers/guest/guest_runs.h"
#include "tiers/gvisor/gvisor_log.h"
#include "tiers/native/native.h"

#include <sys/mount.h>

static bool take_log_line(void *bridge, const char *line)
{
    struct violation violation;
    char ip[INET6_ADDRSTRLEN];
    if (gvisor_parse_connection(line, &violation, ip))
        bridge_pass_violation(bridge, &violation);
    return gvisor_is_routine(line);
}

static int start_runsc(struct bridge *bridge, sbx_error **err)
{
    /* gVisor's file server takes a copy of the mounts, which guards laid later must reach. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return fail_errno(err, "cannot share the mounts with gVisor");
    bridge->log.listener = take_log_line;
    bridge->log.context = bridge;
    return monitor_spawn(bridge, -1, err);
}

static void run_bridge(const struct plan *plan, int channel)
{
    bridge_main(plan, channel, setup_nestable_namespaces, start_runsc);
}

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    return namespaces_start(plan, limiter, init, run_bridge, err);
}

const struct tier_ops runsc_ops = {
    .start = start,
    .choose_run_rules = guest_choose_run_rules,
    .takes_payload = true,
};
