/* The table of tiers. */
#include "tiers/traits.h"

#include "common/host/landlock.h"

static const char *const nothing[] = {NULL};
static const char *const needs_namespaces[] = {"tmpfs",      "hide",     "rootfs", "image",
                                               "user",       "hostname", "tty",    "network",
                                               "allow-host", "publish",  NULL};

/* A guest is reached through one stream of bytes, which carries no terminal, socket or network. */
#define NEEDS_HOST_KERNEL "tty", "keep-fd", "network", "allow-host", "publish"
static const char *const gvisor_lacks[] = {NEEDS_HOST_KERNEL, NULL};
static const char *const vm_lacks[] = {NEEDS_HOST_KERNEL, "rootfs", "toolchain", NULL};

const struct tier_traits tier_traits[] = {
    [TIER_NATIVE] = {"native", KERNEL_HOST, false, nothing},
    [TIER_LANDLOCK] = {"landlock", KERNEL_HOST, true, needs_namespaces},
    [TIER_RUNSC] = {"gvisor-runsc", KERNEL_GVISOR, false, gvisor_lacks},
    [TIER_QEMU] = {"microvm-qemu", KERNEL_VM, false, vm_lacks},
    [TIER_FIRECRACKER] = {"microvm-firecracker", KERNEL_VM, false, vm_lacks},
};

int tier_check(const sbx_policy *policy, const struct settings *settings, unsigned landlock_abi,
               sbx_error **err)
{
    const struct tier_traits *tier = &tier_traits[settings->tier];
    const char *runtime = sbx_policy_get(policy, "runtime");

    for (size_t i = 0; tier->lacks[i]; i++)
        if (policy_departs(policy, tier->lacks[i]))
            return fail(err, ENOTSUP,
                        "--runtime %s cannot honour --%s (drop it, or use --runtime "
                        "native)",
                        runtime, tier->lacks[i]);
    if (tier->shares_host && settings->workspace_mode == WORKSPACE_COW)
        return fail(err, ENOTSUP,
                    "--runtime %s cannot honour --workspace DIR:cow (use ro or rw, or "
                    "--runtime native)",
                    runtime);
    if (tier->shares_host && landlock_abi < LANDLOCK_USABLE)
        return fail(err, ENOTSUP,
                    "--runtime %s needs Landlock ABI 2 (Linux 5.19, with landlock in "
                    "the lsm= list)",
                    runtime);
    return 0;
}

void tier_shortfalls(struct arena *arena, struct plan *plan)
{
    unsigned abi = plan->landlock_abi;
    bool gvisor = tier_traits[plan->tier].kernel == KERNEL_GVISOR;
    bool shared = plan->shares_host, folders = false, project = false;
    each (mount, plan->mounts) {
        folders |= (mount->flags & MOUNT_CALLERS) && (mount->flags & MOUNT_IS_FOLDER);
        project |= (mount->flags & MOUNT_PROJECT) != 0;
    }
    const struct {
        bool applies;
        const char *text;
    } shortfalls[] = {
        {gvisor && !(plan->stop_on_violation),
         "violations: gVisor reports blocked connections, but not other refused calls"},
        {gvisor && plan->stop_on_violation, "violations: under gVisor only a blocked connection "
                                            "ends the sandbox; other refused calls just fail"},
        {gvisor && plan->limits.pids,
         "pids: approximate, because gVisor's processes are counted every 20 ms"},
        {gvisor && plan->placement.enforcement == ENFORCE_FALLBACK && plan->limits.cpus % ONE_CPU,
         "limits: --cpus is rounded up to whole CPUs, because gVisor needs a cgroup for a quota"},
        {!shared && !gvisor && abi < LANDLOCK_USABLE,
         "landlock: no second wall, because the kernel lacks ABI 2"},
        {!shared && plan->host_network && abi < LANDLOCK_SCOPES,
         "abstract-sockets: the host's are reachable under --network host (needs Landlock ABI 6)"},
        {!shared && !gvisor && folders && abi < LANDLOCK_SOCKET_PATHS,
         "mounted-sockets: the host's sockets in mounted folders are reachable (needs Landlock ABI "
         "9)"},
        {shared, "namespaces: the host's processes and file names are visible, and the modes and "
                 "times of the user's files can be changed"},
        {shared, "tmp-size: $TMPDIR and $HOME lie in the host's /tmp, with no size limit"},
        {shared && project, "protected-files: writable; new ones are still reported"},
        {shared && abi < LANDLOCK_TRUNCATION,
         "truncation: the user's files can be emptied (needs Landlock ABI 3)"},
        {shared && abi < LANDLOCK_SCOPES,
         "signals: the user's other processes can be signalled (needs Landlock ABI 6)"},
    };
    for (size_t i = 0; i < COUNT(shortfalls); i++)
        if (shortfalls[i].applies)
            strings_add(arena, &plan->degraded, shortfalls[i].text);
}
