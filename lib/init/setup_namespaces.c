/* The native tier's set-up: the steps, in the order in which the kernel needs them. */
#include "common/base/file.h"
#include "init/guards.h"
#include "init/loopback.h"
#include "init/new_root.h"
#include "init/privileges.h"
#include "init/userns.h"

#include <sched.h>
#include <sys/prctl.h>

static int take_identity(struct inside *inside, sbx_error **err)
{
    const struct plan *plan = inside->plan;
    cleanup_message struct message message = {0};
    if (expect_message(&inside->keeper, MSG_MAPPED, "the keeper", &message, err) < 0 ||
        become(plan->identity.uid, plan->identity.gid, err) < 0)
        return -1;
    /* After the change of identity, which would clear it. A keeper that died before is noticed at
     * the next message. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return fail_errno(err, "cannot tie the sandbox to its keeper");
    if (sethostname(plan->hostname, strlen(plan->hostname)) < 0) {
        error_set_errno(err, "cannot set the host name");
        return userns_explain(err);
    }
    return 0;
}

static int enter_limits(struct inside *inside, struct root *root, sbx_error **err)
{
    struct limits_inside limits = {0};
    if (join_limits(inside, &limits, err) < 0)
        return -1;
    /* Only now, so that the namespace's root is the sandbox's own group. */
    if (unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno(err, "cannot make the cgroup namespace");
    const char *online = choose_cpus(inside);
    if (online)
        *vec_push(&inside->arena, &limits.view) =
            (struct mount){.kind = MOUNT_FILE,
                           .flags = MOUNT_OPTIONAL,
                           .target = "/sys/devices/system/cpu/online",
                           .text = online};
    each (mount, limits.view)
        if (root_add(root, mount, err) < 0)
            return -1;
    return 0;
}

static int lock_proc(const struct plan *plan, sbx_error **err)
{
    /* File modes keep everybody but host uid 0 out of these. */
    static const char *const roots_to_write[] = {
        "/proc/sysrq-trigger", "/proc/irq",    "/proc/bus",          "/proc/fs",
        "/proc/acpi",          "/proc/asound", "/proc/scsi",         "/proc/driver",
        "/proc/dynamic_debug", "/proc/mtrr",   "/proc/latency_stats"};
    static const char *const roots_to_read[] = {
        "/proc/kcore",       "/proc/kmsg",       "/proc/timer_list", "/proc/slabinfo",
        "/proc/vmallocinfo", "/proc/kpagecount", "/proc/kpageflags", "/proc/kpagecgroup"};
    /* As in Docker, a server may take port 80. In the host's /proc, each sandbox would slow this
     * lookup. */
    if (!plan->host_network)
        (void)file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    /* The limit holds under any filter, and only a capability could raise it again. */
    if (file_printf(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0") < 0 &&
        (errno != ENOENT || plan->own_filter))
        return fail_errno(err, "cannot forbid nested user namespaces");
    if (guard_read_only("/proc/sys", err) < 0 || guard_hide("/proc/keys", err) < 0)
        return -1;
    for (size_t i = 0; plan->identity.host_uid == 0 && i < COUNT(roots_to_write); i++)
        if (guard_read_only(roots_to_write[i], err) < 0)
            return -1;
    for (size_t i = 0; plan->identity.host_uid == 0 && i < COUNT(roots_to_read); i++)
        if (guard_hide(roots_to_read[i], err) < 0)
            return -1;
    return 0;
}

/* With these the keeper can renew the guards, which init is no longer able to. */
static int hand_over_namespaces(struct inside *inside, sbx_error **err)
{
    static const char *const names[] = {"/proc/self/ns/user", "/proc/self/ns/mnt"};
    for (size_t i = 0; (inside->plan->lasting || inside->plan->sealed_early) && i < COUNT(names);
         i++) {
        int fd = open(names[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return fail_errno(err, "cannot open %s", names[i]);
        *vec_push(&inside->arena, &inside->handover) = fd;
        inside->ready.has_namespaces = true;
    }
    return 0;
}

/* runsc makes namespaces and mounts a /proc of its own, so for it this one stays unlocked. */
int setup_namespaces(struct inside *inside, sbx_error **err)
{
    struct root root = {.inside = inside, .fd = -1};
    struct network_maker maker;
    network_begin(inside, &maker);
    if (take_identity(inside, err) < 0 || root_begin(&root, err) < 0)
        return -1;
    mode_t callers_mask = umask(0);
    if (root_add_planned(&root, err) < 0 || network_enter(inside, &maker, err) < 0 ||
        enter_limits(inside, &root, err) < 0 || root_enter(&root, err) < 0 ||
        (inside->plan->tier != TIER_RUNSC && lock_proc(inside->plan, err) < 0) ||
        hand_over_namespaces(inside, err) < 0)
        return -1;
    umask(callers_mask);
    each (folder, root.folders)
        *vec_push(&inside->arena, &inside->handover) = *folder;
    return 0;
}
