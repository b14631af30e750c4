/* The landlock tier, in the keeper: makes the scratch folder, starts init, and removes both. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "init/scope.h"
#include "keeper/tier_ops.h"
#include "tiers/landlock/landlock_setup.h"

#include <sys/prctl.h>
#include <sys/wait.h>

static int make_entry(const struct mount *mount)
{
    if (mount->kind == MOUNT_FILE)
        return file_replace(AT_FDCWD, mount->target, mount->text, strlen(mount->text), 0400);
    return mkdir(mount->target, 0700);
}

static int make_scratch(const struct plan *plan)
{
    const struct identity *identity = &plan->identity;
    if (mkdir(plan->scratch, 0711) < 0)
        return -1;
    /* The umask may have taken the right that a remapped command needs to pass through it. */
    if (chmod(plan->scratch, 0711) < 0)
        return -1;
    each (mount, plan->mounts) {
        if (!path_below(mount->target, plan->scratch))
            continue;
        if (make_entry(mount) < 0)
            return -1;
        if (identity->remapped && chown(mount->target, identity->host_uid, identity->host_gid) < 0)
            return -1;
    }
    return 0;
}

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    int channel;
    /* In this tier a command can kill init. Its orphans must then come to the keeper. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot become a subreaper");
    if (make_scratch(plan) < 0)
        return fail_errno(err, "cannot make the scratch folder %s", plan->scratch);
    pid_t pid = init_fork(plan, 0, limiter, init, &channel, err);
    if (pid < 0)
        return -1;
    if (pid == 0)
        init_main(plan, channel, setup_shared_host);
    return 0;
}

/* Reaps the children that have ended. Returns false once there is no child at all. */
static bool reap_children(void)
{
    pid_t reaped;
    do
        reaped = waitpid(-1, NULL, WNOHANG | __WALL);
    while (reaped > 0);
    return reaped == 0;
}

static void finish(const struct plan *plan, struct init_process *init)
{
    (void)init;
    do
        scope_kill(plan, 0);
    while (reap_children());
    (void)remove_tree(AT_FDCWD, plan->scratch);
}

const struct tier_ops landlock_ops = {
    .start = start,
    .finish = finish,
    .lacks_user_namespace = true,
};
