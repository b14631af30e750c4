/* The gVisor tier, for the caller: runsc is the monitor, and shares the monitor's mounts. */
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "tiers/guest/monitor_plan.h"
#include "tiers/guest/network/guest_network_plan.h"
#include "tiers/guest/payload.h"
#include "tiers/gvisor/gvisor_bundle.h"

#define STATE_FOLDER MONITOR_FOLDER "/state"
/* Each process of the guest takes several threads of the host. */
enum { THREADS_FOR_A_PROCESS = 16 };

struct gvisor_files {
    const char *runsc;
    const char *helpers; /* The folder of programs that newer releases keep beside runsc. */
};

static int check_helpers(const struct resolved_policy *resolved, const char *folder,
                         sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    if (!is_folder(folder))
        return 0;
    strings places = monitor_unsafe_places(resolved);
    const char *place = place_on_the_way(arena, folder, &places);
    if (!place)
        return 0;
    return fail(err, EPERM,
                "will not run the programs in %s: it is reached through %s, which a sandboxed "
                "command may have written (install gVisor elsewhere)",
                quote_word(arena, folder), quote_word(arena, place));
}

static int resolve(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    struct gvisor_files *files = arena_alloc(arena, sizeof *files);
    if (!files)
        return fail_memory(err);
    resolved->tier_files = files;
    files->runsc = monitor_find_program(resolved, "runsc", "the runsc package", err);
    if (!files->runsc)
        return -1;
    files->helpers = path_join(arena, path_parent(arena, files->runsc), "gvisor-bin");
    return check_helpers(resolved, files->helpers, err);
}

static int open_payload(const struct resolved_policy *resolved, sbx_error **err)
{
    (void)resolved;
    return payload_open_program(err);
}

static void list_shortfalls(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (plan->stop_on_violation)
        add_shortfall(planner, "violations: under gVisor only a blocked connection ends the "
                               "sandbox; other refused calls just fail");
    else
        add_shortfall(
            planner, "violations: gVisor reports blocked connections, but not other refused calls");
    guest_network_list_shortfalls(planner);
    if (plan->limits.pids)
        add_shortfall(planner,
                      "pids: approximate, because gVisor's processes are counted every 20 ms");
    if (plan->placement.enforcement == ENFORCE_FALLBACK && plan->limits.cpus % ONE_CPU)
        add_shortfall(planner, "limits: --cpus is rounded up to whole CPUs, because gVisor needs a "
                               "cgroup for a quota");
}

/* The guest's keeper holds memory and processes. The host's limits bound a guest gone bad. */
static void limit_monitor(const struct limits *asked, struct plan *monitor)
{
    if (monitor->placement.enforcement == ENFORCE_FALLBACK)
        return;
    if (asked->memory)
        monitor->limits.memory = asked->memory + MONITOR_MEMORY;
    if (asked->pids)
        monitor->limits.pids = THREADS_FOR_A_PROCESS * asked->pids + MONITOR_THREADS;
    monitor->limits.cpus = asked->cpus;
}

/*
 * The watchdog must not stop processes inside gVisor, which sends SIGHUP to a process group with a
 * stopped member whenever another member is reaped. Without a quota, whole CPUs are the limit.
 */
static void hold_cpus_from_outside(struct plan *monitor, struct plan *guest)
{
    guest->limits.cpus = 0;
    if (monitor->placement.enforcement == ENFORCE_FALLBACK || monitor->placement.lacks_cpu)
        monitor->visible_cpus = guest->visible_cpus;
}

static void adapt_guest(struct plan *guest)
{
    guest->kernel = (struct kernel_quirks){.old_mount_api = true,
                                           .lacks_subreapers = true,
                                           .lacks_listener = true,
                                           .counts_mappings = true,
                                           .processes_withheld = 1};
    guest->landlock_abi = 0;
    /* The bundle makes the mounts, and the guards lie in the monitor's sandbox. */
    guest->guards = GUARDS_NONE;
    guest->init.shares_filter = false;
    /* Violations show only in runsc's log, so it is the host's keeper that acts on them. */
    guest->stop_on_violation = false;
}

/* runsc mounts and makes namespaces, so it is root of its sandbox, with no filter or Landlock. */
static void adapt_monitor(struct plan *monitor)
{
    monitor->identity.uid = 0;
    monitor->identity.gid = 0;
    monitor->filter = (program){0};
    monitor->landlock_abi = 0;
}

static void plan_runsc(struct planner *outer, const struct plan *inner)
{
    const struct gvisor_files *files = outer->resolved->tier_files;
    add_mount(outer, (struct mount){.kind = MOUNT_FILE,
                                    .target = MONITOR_FOLDER "/config.json",
                                    .text = gvisor_bundle(outer->arena, inner)});
    add_mount(outer, (struct mount){.kind = MOUNT_TMPFS,
                                    .flags = MOUNT_IS_FOLDER | MOUNT_WRITABLE,
                                    .target = STATE_FOLDER,
                                    .size = 16 * MIB});
    if (is_folder(files->helpers))
        monitor_show(outer, files->helpers, "gvisor-bin");
    const char *runsc = monitor_show(outer, files->runsc, "runsc");
    monitor_add_arguments(outer, WORDS(runsc, "--root=" STATE_FOLDER, "--rootless",
                                       "--network=none", "--ignore-cgroups", "--overlay2=none"));
    /* The syscall log is how a blocked connection is seen. */
    monitor_add_arguments(outer, WORDS("--strace", "--strace-syscalls=connect,sendto",
                                       "--strace-log-size=1", "--debug-log=/dev/stderr",
                                       "--debug-command=boot"));
    monitor_add_arguments(outer, WORDS("run", "--bundle=" MONITOR_FOLDER, "sbx"));
}

static int wrap_plan(struct planner *outer, const struct plan *inner)
{
    struct plan guest;
    monitor_plan_begin(outer, inner, &guest);
    limit_monitor(&inner->limits, outer->plan);
    if (inner->limits.cpus)
        hold_cpus_from_outside(outer->plan, &guest);
    adapt_guest(&guest);
    adapt_monitor(outer->plan);
    plan_runsc(outer, inner);
    return monitor_plan_end(outer, &guest);
}

const struct tier runsc_tier = {
    .runtime = "runsc",
    .name = "gvisor-runsc",
    .lacks = WORDS(NEEDS_HOST_KERNEL),
    .has_mounts = true,
    .has_own_kernel = true,
    .needs_tcp_sockets = true,
    .resolve = resolve,
    .open_payload = open_payload,
    .list_shortfalls = list_shortfalls,
    .wrap_plan = wrap_plan,
};
