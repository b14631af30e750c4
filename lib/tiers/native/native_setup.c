/* The native tier, in init: the steps of the set-up, in the order in which the kernel needs them.
 */
#include "common/base/file.h"
#include "init/cpus.h"
#include "init/guards.h"
#include "init/loopback.h"
#include "init/mount_api.h"
#include "init/new_root.h"
#include "init/privileges.h"
#include "init/userns.h"
#include "tiers/native/native.h"

#include <sched.h>
#include <sys/prctl.h>

enum { NESTED_MAX = 256 };

/* File modes keep everybody but the host's uid 0 out of these. */
static const char *const writable_by_root[] = {
    "/proc/sysrq-trigger", "/proc/irq",    "/proc/bus",          "/proc/fs",
    "/proc/acpi",          "/proc/asound", "/proc/scsi",         "/proc/driver",
    "/proc/dynamic_debug", "/proc/mtrr",   "/proc/latency_stats"};
static const char *const readable_by_root[] = {
    "/proc/kcore",       "/proc/kmsg",       "/proc/timer_list", "/proc/slabinfo",
    "/proc/vmallocinfo", "/proc/kpagecount", "/proc/kpageflags", "/proc/kpagecgroup"};

static int take_identity(struct inside *inside, sbx_error **err)
{
    const struct plan *plan = inside->plan;
    if (take_mapped_identity(inside, err) < 0)
        return -1;
    /*
     * A change of identity would clear this setting, so it comes second. A keeper that died before
     * it is noticed at the next message.
     */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return fail_errno(err, "cannot tie the sandbox to its keeper");
    if (sethostname(plan->hostname, strlen(plan->hostname)) < 0) {
        error_set_errno(err, "cannot set the host name");
        return userns_explain(&plan->identity, err);
    }
    return 0;
}

/* A mount of the limits' view may have a part of the new root as its source. */
static int allow_relative_sources(const struct root *root)
{
    struct mount_attr bindable = {.propagation = MS_PRIVATE};
    if (fchdir(root->fd) < 0)
        return -1;
    return mount_setattr(root->fd, "", AT_EMPTY_PATH, &bindable, sizeof bindable);
}

static int enter_limits(struct inside *inside, struct root *root, sbx_error **err)
{
    struct limits_inside limits = {0};
    if (join_limits(inside, &limits, err) < 0)
        return -1;
    /* A cgroup namespace's root is the group of its maker, which is now the sandbox's own. */
    bool has_own_group = inside->plan->placement.enforcement != ENFORCE_FALLBACK;
    /* An outer sbx may allow none, and has then hidden the host's groups itself. */
    if (unshare(CLONE_NEWCGROUP) < 0 && (has_own_group || errno != ENOSPC))
        return fail_errno(err, "cannot make the cgroup namespace");
    const char *online = choose_cpus(inside);
    if (online)
        *vec_push(&inside->arena, &limits.view) =
            (struct mount){.kind = MOUNT_FILE,
                           .flags = MOUNT_OPTIONAL,
                           .target = "/sys/devices/system/cpu/online",
                           .text = online};
    if (!inside->plan->kernel.old_mount_api && allow_relative_sources(root) < 0)
        return fail_errno(err, "cannot prepare the view of the limits");
    each (mount, limits.view)
        if (root_add(root, mount, err) < 0)
            return -1;
    return 0;
}

/* The keeper enters these to renew the guards, once init has lost the right to mount. */
static int hand_over_namespaces(struct inside *inside, sbx_error **err)
{
    static const char *const names[] = {"/proc/self/ns/user", "/proc/self/ns/mnt"};
    if (!inside->plan->init.hands_over_namespaces)
        return 0;
    for (size_t i = 0; i < COUNT(names); i++) {
        int fd = open(names[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return fail_errno(err, "cannot open %s", names[i]);
        *vec_push(&inside->arena, &inside->handover) = fd;
    }
    inside->ready.has_namespaces = true;
    return 0;
}

int setup_nestable_namespaces(struct inside *inside, sbx_error **err)
{
    struct root root = {.inside = inside, .fd = -1};
    struct network_maker maker;
    network_begin(inside, &maker);
    if (take_identity(inside, err) < 0)
        return -1;
    if (root_begin(&root, err) < 0)
        return -1;
    mode_t callers_mask = umask(0);
    if (root_add_planned(&root, err) < 0)
        return -1;
    if (network_enter(inside, &maker, err) < 0)
        return -1;
    if (enter_limits(inside, &root, err) < 0)
        return -1;
    if (root_enter(&root, err) < 0)
        return -1;
    umask(callers_mask);
    if (hand_over_namespaces(inside, err) < 0)
        return -1;
    each (folder, root.folders)
        *vec_push(&inside->arena, &inside->handover) = *folder;
    return 0;
}

/* This limit holds under any filter, and only a capability could raise it again. */
static int forbid_user_namespaces(const struct plan *plan, sbx_error **err)
{
    if (file_printf(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0") == 0)
        return 0;
    /* Where the kernel has no such limit, a built-in filter refuses them anyway. */
    if (errno == ENOENT && !plan->own_filter)
        return 0;
    return fail_errno(err, "cannot forbid nested user namespaces");
}

static int bound_nesting(const struct plan *plan, sbx_error **err)
{
    if (file_printf(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "%d", NESTED_MAX) < 0)
        return fail_errno(err, "cannot bound the nested namespaces");
    if (!plan->nesting.has_cgroups &&
        file_printf(AT_FDCWD, "/proc/sys/user/max_cgroup_namespaces", "0") < 0)
        return fail_errno(err, "cannot forbid nested cgroup namespaces");
    return guard_hide(WHOLE_PROC_FOLDER, err);
}

static int guard_from_root(sbx_error **err)
{
    for (size_t i = 0; i < COUNT(writable_by_root); i++)
        if (guard_read_only(writable_by_root[i], err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(readable_by_root); i++)
        if (guard_hide(readable_by_root[i], err) < 0)
            return -1;
    return 0;
}

static int lock_proc(const struct plan *plan, sbx_error **err)
{
    /*
     * As in Docker, a server may take port 80. It is set through the sandbox's own /proc, because
     * in the host's each further sandbox would slow the lookup.
     */
    if (!plan->host_network)
        (void)file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    if (plan->nesting.is_allowed && bound_nesting(plan, err) < 0)
        return -1;
    if (!plan->nesting.is_allowed && forbid_user_namespaces(plan, err) < 0)
        return -1;
    if (guard_read_only("/proc/sys", err) < 0)
        return -1;
    if (guard_hide("/proc/keys", err) < 0)
        return -1;
    if (plan->identity.host_uid == 0)
        return guard_from_root(err);
    return 0;
}

int setup_namespaces(struct inside *inside, sbx_error **err)
{
    if (setup_nestable_namespaces(inside, err) < 0)
        return -1;
    if (inside->plan->protection.has_stand_ins && guard_hide(STAND_INS_FOLDER, err) < 0)
        return -1;
    return lock_proc(inside->plan, err);
}
