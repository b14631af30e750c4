/* The landlock tier, for hosts that deny user namespaces. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "init/init.h"
#include "init/scope.h"
#include "tiers/tier.h"

#include <sys/prctl.h>
#include <sys/wait.h>

static int make_scratch(const struct plan *plan)
{
    const struct identity *identity = &plan->identity;
    if (mkdir(plan->scratch, 0711) < 0 || chmod(plan->scratch, 0711) < 0)
        return -1;
    each (mount, plan->mounts) {
        if (!path_below(mount->target, plan->scratch))
            continue;
        if ((mount->kind == MOUNT_FILE
                 ? file_replace(AT_FDCWD, mount->target, mount->text, strlen(mount->text), 0400)
                 : mkdir(mount->target, 0700)) < 0 ||
            (identity->remapped &&
             chown(mount->target, identity->host_uid, identity->host_gid) < 0))
            return -1;
    }
    return 0;
}

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    int channel;
    /* A command can kill init here. Its orphans must then come to the keeper. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot become a subreaper");
    if (make_scratch(plan) < 0)
        return fail_errno(err, "cannot make the scratch folder %s", plan->scratch);
    pid_t pid = init_fork(plan, 0, limiter, init, &channel, err);
    if (pid == 0)
        init_main(plan, channel, setup_shared_host);
    return pid < 0 ? -1 : 0;
}

static void finish(const struct plan *plan, struct init_process *init)
{
    (void)init;
    for (pid_t reaped = 0; reaped >= 0;) {
        scope_kill(plan, 0);
        while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
            continue;
    }
    (void)remove_tree(AT_FDCWD, plan->scratch);
}

const struct tier_ops landlock_ops = {start, NULL, finish};
