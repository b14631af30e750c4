/*
 * Takes away the keeper's capabilities and most system calls, before it reads a command's bytes.
 *
 * The keeper made the sandbox's user namespace, and Linux gives a namespace's owner every
 * capability inside it. So the keeper needs none of its own to signal or measure a command, to
 * borrow its sockets, or to send a helper in.
 */
#include "keeper/keeper_rights.h"

#include "common/host/rights.h"

/* Compiled from seccomp-profiles/own/keeper.json at build time. */
extern const program keeper_filter;

/*
 * Root's workspace, pipes and parent cgroup may belong to anybody, and the top folder of a cgroup
 * hierarchy has mode 0555. The keeper must still read and write protected files, let the
 * command reopen its streams, and remove the groups.
 */
#define FOR_FILES (CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER))
/* It gives a protected file that it writes to the workspace's owner, and asks who has one open. */
#define FOR_PROJECTS (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_LEASE))
/* A relay that starts late inherits these, to leave uid 0 and empty its bounding set. */
#define FOR_LATE_RELAY (CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_SETPCAP))

static uint64_t needed_for_relay(const struct plan *plan)
{
    if (!plan->keeper.serves_network)
        return NO_CAPABILITIES;
    /* Where hosts are allowed, the relay has started already. It only remains to end it. */
    if (plan_has_hosts(plan))
        return CAPABILITY(CAP_KILL);
    return CAPABILITY(CAP_KILL) | FOR_LATE_RELAY;
}

/* With no user namespace around them, commands are like any other process of the host. */
static uint64_t needed_for_commands(const struct plan *plan, const struct tier_ops *tier)
{
    uint64_t needed = NO_CAPABILITIES;
    if (!tier->lacks_user_namespace)
        return needed;
    if (plan->identity.remapped)
        needed |= CAPABILITY(CAP_KILL);
    /* The watchdog reads their memory maps in /proc, even if they make themselves undumpable. */
    if (plan->placement.enforcement == ENFORCE_FALLBACK)
        needed |= CAPABILITY(CAP_SYS_PTRACE);
    return needed;
}

static uint64_t needed_capabilities(const struct plan *plan, const struct tier_ops *tier)
{
    /* An ordinary user's keeper has some only from entering a cow workspace's user namespace. */
    if (geteuid() != 0)
        return NO_CAPABILITIES;
    uint64_t needed = FOR_FILES | needed_for_relay(plan) | needed_for_commands(plan, tier);
    if (plan_has_mount_with(plan, MOUNT_PROJECT | MOUNT_IS_FOLDER))
        needed |= FOR_PROJECTS;
    return needed;
}

/* What the keeper writes for a command, it writes under that one's ids. Saved ones need no
 * capability. */
static int save_commands_ids(const struct plan *plan)
{
    if (!plan_writes_host(plan) || !plan->identity.remapped)
        return 0;
    if (setresgid((gid_t)-1, (gid_t)-1, plan->identity.host_gid) < 0)
        return -1;
    return setresuid((uid_t)-1, (uid_t)-1, plan->identity.host_uid);
}

int keeper_give_up_rights(const struct plan *plan, const struct tier_ops *tier, sbx_error **err)
{
    if (plan->keeper.keeps_rights)
        return 0;
    if (save_commands_ids(plan) < 0)
        return fail_errno(err, "cannot give the keeper the command's ids");
    if (rights_keep_only(needed_capabilities(plan, tier)) < 0)
        return fail_errno(err, "cannot drop the keeper's capabilities");
    if (rights_load_filter(&keeper_filter) < 0)
        return fail_errno(err, "cannot load the keeper's seccomp filter");
    return 0;
}
