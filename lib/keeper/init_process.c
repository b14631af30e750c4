/* Starts init's process, for every tier, and sends it orders. */
#include "common/base/file.h"
#include "init/userns.h"
#include "keeper/tier_ops.h"

#include <grp.h>
#include <linux/sched.h>

static long clone_into(unsigned long namespaces, int group)
{
    struct clone_args arguments = {
        .flags = namespaces | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)group};
    return syscall(SYS_clone3, &arguments, sizeof arguments);
}

static int explain_no_clone(const struct plan *plan, unsigned long namespaces, sbx_error **err)
{
    if (!namespaces)
        return fail_errno(err, "cannot start init");
    error_set_errno(err, "cannot make the sandbox's namespaces");
    return userns_explain(&plan->identity, err);
}

pid_t init_fork(const struct plan *plan, unsigned long namespaces, const struct limiter *limiter,
                struct init_process *init, int *child_channel, sbx_error **err)
{
    int pair[2];
    if (plan->identity.remapped && setgroups(0, NULL) < 0)
        return fail_errno(err, "cannot leave root's groups");
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot make a channel to init");
    cleanup_fd int theirs = pair[1];
    init->channel.fd = pair[0];

    long pid = -1;
    bool must_be_moved = false;
    if (limiter->init_group >= 0) {
        pid = clone_into(namespaces, limiter->init_group);
        /* Containers often refuse clone3. Init waits for its limits, so there is time to move it.
         */
        must_be_moved = pid < 0;
    }
    if (pid < 0)
        pid = syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return explain_no_clone(plan, namespaces, err);
    if (pid == 0) {
        *child_channel = fd_take(&theirs);
        return 0;
    }
    init->pid = (pid_t)pid;
    if (must_be_moved && file_printf(limiter->init_group, "cgroup.procs", "%d", init->pid) < 0)
        return fail_errno(err, "cannot move init into the sandbox's cgroup");
    return init->pid;
}

void init_order(struct init_process *init, uint32_t type, uint32_t id, int signal)
{
    struct order body = {id, signal};
    (void)channel_post(&init->channel,
                       &(struct outgoing){.type = type, .data = &body, .size = sizeof body});
}
