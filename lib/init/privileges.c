/* Takes init's identity, limits and capabilities down to a command's. */
#include "init/privileges.h"

#include "common/host/rights.h"

#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* These are raw calls. The process came from clone, and glibc would signal threads that it lacks.
 */
int become(uid_t uid, gid_t gid, sbx_error **err)
{
    if (syscall(SYS_setresgid, gid, gid, gid) < 0)
        return fail_errno(err, "cannot become uid %u and gid %u", uid, gid);
    if (syscall(SYS_setresuid, uid, uid, uid) < 0)
        return fail_errno(err, "cannot become uid %u and gid %u", uid, gid);
    return 0;
}

int take_mapped_identity(struct inside *inside, sbx_error **err)
{
    const struct identity *identity = &inside->plan->identity;
    cleanup_message struct message message = {0};
    if (expect_message(&inside->keeper, MSG_MAPPED, "the keeper", &message, err) < 0)
        return -1;
    return become(identity->uid, identity->gid, err);
}

static int limit_processes(uint64_t count)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NPROC, &limit) < 0)
        return -1;
    limit.rlim_cur = smaller(limit.rlim_cur, count);
    limit.rlim_max = smaller(limit.rlim_max, count);
    return setrlimit(RLIMIT_NPROC, &limit);
}

int join_limits(struct inside *inside, struct limits_inside *limits, sbx_error **err)
{
    cleanup_message struct message message = {0};
    if (expect_message(&inside->keeper, MSG_LIMITS, "the keeper", &message, err) < 0)
        return -1;
    if (message_decode(&message, limits_inside_codec, limits, &inside->arena) < 0)
        return fail_errno(err, "cannot read the limits");
    /* In a group's list of members, 0 stands for the writer. */
    for (size_t i = 0; i < message.fd_count; i++)
        if (write(message.fds[i], "0", 1) != 1)
            return fail_errno(err, "cannot enter the sandbox's cgroup");
    if (limits->process_rlimit && limit_processes(limits->process_rlimit) < 0)
        return fail_errno(err, "cannot limit the number of processes");
    return 0;
}

/* Where the kernel or an outer filter refuses keyctl, a command cannot reach a keyring either. */
static int leave_keyring(void)
{
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0)
        return 0;
    if (errno == ENOSYS || errno == EPERM)
        return 0;
    return -1;
}

int drop_rights(struct inside *inside, sbx_error **err)
{
    /* The built-in filters refuse keyrings. Under another, the caller's must be out of reach. */
    if (inside->plan->own_filter && leave_keyring() < 0)
        return fail_errno(err, "cannot leave the caller's keyring");
    if (rights_keep_only(NO_CAPABILITIES) < 0)
        return fail_errno(err, "cannot drop the capabilities");
    /* Commands share init's uid, so they could trace a dumpable init and take its descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(err, "cannot keep commands out of init");
    inside->has_no_rights = true;
    return 0;
}

int seal(struct inside *inside, sbx_error **err)
{
    if (!inside->has_no_rights && drop_rights(inside, err) < 0)
        return -1;
    if (ruleset_enforce(&inside->ruleset) < 0)
        return fail_errno(err, "cannot enforce the Landlock rules");
    inside->sealed = true;
    return 0;
}
