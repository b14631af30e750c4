/* The birth of init, which both tiers share. */
#include "common/base/file.h"
#include "init/userns.h"
#include "keeper/tier.h"

#include <grp.h>
#include <linux/sched.h>

static long clone_into(unsigned long namespaces, int group)
{
    struct clone_args arguments = {
        .flags = namespaces | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)group};
    return syscall(SYS_clone3, &arguments, sizeof arguments);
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

    long pid = limiter->init_group >= 0 ? clone_into(namespaces, limiter->init_group) : -1;
    /* Containers often refuse clone3. Init then waits for its limits, and is moved before that. */
    bool move = limiter->init_group >= 0 && pid < 0;
    if (pid < 0)
        pid = syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        *child_channel = fd_take(&theirs);
        return 0;
    }
    if (pid < 0) {
        error_set_errno(err,
                        namespaces ? "cannot make the sandbox's namespaces" : "cannot start init");
        return namespaces ? userns_explain(err) : -1;
    }
    init->pid = (pid_t)pid;
    if (move && file_printf(limiter->init_group, "cgroup.procs", "%d", init->pid) < 0)
        return fail_errno(err, "cannot move init into the sandbox's cgroup");
    return init->pid;
}
