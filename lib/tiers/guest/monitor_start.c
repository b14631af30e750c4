/* The tiers with a kernel of their own. In place of init, the bridge runs a monitor. */
#include "common/base/file.h"
#include "init/init.h"
#include "init/userns.h"
#include "tiers/guest/bridge.h"
#include "tiers/tier.h"

#include <sched.h>
#include <sys/prctl.h>

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    const char *staging = guest_staging_folder(plan);
    if (staging && mkdir(staging, 0700) < 0)
        return fail_errno(err, "cannot make %s", staging);
    return namespaces_start(plan, limiter, init, bridge_main, err);
}

/* A staging folder that is not empty holds the only copy of a command's work, and stays. */
static void finish_vm(const struct plan *plan, struct init_process *init)
{
    const char *staging = guest_staging_folder(plan);
    jail_finish(plan, init);
    if (staging)
        (void)rmdir(staging);
}

/* The drive has no name, so it is gone with the last process that holds it. */
static int send_scratch(const struct plan *plan, const struct limiter *limiter,
                        struct init_process *init, sbx_error **err)
{
    cleanup_fd int folder = open(plan->monitor.vm_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int empty = openat(folder, "scratch.img", O_RDONLY | O_CLOEXEC);
    cleanup_fd int drive =
        empty < 0 ? -1 : openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    (void)limiter;
    if (drive < 0 || fd_copy_sparse(empty, drive) < 0)
        return fail_errno(err, "cannot make the VM's scratch drive in %s", plan->monitor.vm_folder);
    (void)channel_post(&init->channel,
                       &(struct outgoing){.type = MSG_MONITOR, .fds = &drive, .fd_count = 1});
    return 0;
}

/* In gVisor, the monitor's files belong to uid 0: a user namespace makes that the command's. */
static int start_in_gvisor(const struct plan *plan, const struct limiter *limiter,
                           struct init_process *init, sbx_error **err)
{
    int channel;
    pid_t pid = init_fork(plan, CLONE_NEWUSER, limiter, init, &channel, err);
    if (pid == 0)
        init_main(plan, channel, setup_in_gvisor);
    if (pid < 0 || userns_map(pid, &plan->identity, err) < 0)
        return -1;
    (void)channel_post(&init->channel, &(struct outgoing){.type = MSG_MAPPED});
    return 0;
}

const struct tier_ops runsc_ops = {start, NULL, NULL}, qemu_ops = {start, send_scratch, finish_vm},
                      firecracker_ops = {start, jail_attach, finish_vm},
                      in_gvisor_ops = {start_in_gvisor, NULL, NULL};
