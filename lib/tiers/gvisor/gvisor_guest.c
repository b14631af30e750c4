/* The gVisor tier, in the guest. The bundle has made the mounts, and gVisor is the wall. */
#include "common/host/rights.h"
#include "init/cpus.h"
#include "init/loopback.h"
#include "init/privileges.h"
#include "init/userns.h"
#include "tiers/guest/guest_kernel.h"
#include "tiers/gvisor/gvisor_bundle.h"

#include <sched.h>
#include <sys/prctl.h>

enum { SERVER_UID = 65533 };

/* The keeper measures these folders, to say which of them have taken the memory. */
static void hand_over_memory_folders(struct inside *inside)
{
    each (mount, inside->plan->mounts) {
        if (!mount_in_memory(mount))
            continue;
        int folder = open(mount->target, O_RDONLY | O_CLOEXEC);
        if (folder >= 0)
            *vec_push(&inside->arena, &inside->handover) = folder;
    }
}

static int setup(struct inside *inside, sbx_error **err)
{
    struct limits_inside limits = {0};
    struct network_maker maker;
    network_begin(inside, &maker);
    if (take_mapped_identity(inside, err) < 0)
        return -1;
    if (join_limits(inside, &limits, err) < 0)
        return -1;
    if (network_enter(inside, &maker, err) < 0)
        return -1;
    choose_cpus(inside);
    hand_over_memory_folders(inside);
    return 0;
}

/* In gVisor the monitor's files belong to uid 0. A user namespace makes that the command's uid. */
static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    int channel;
    pid_t pid = init_fork(plan, CLONE_NEWUSER, limiter, init, &channel, err);
    if (pid < 0)
        return -1;
    if (pid == 0)
        init_main(plan, channel, setup);
    if (userns_map(pid, &plan->identity, err) < 0)
        return -1;
    (void)channel_post(&init->channel, &(struct outgoing){.type = MSG_MAPPED});
    return 0;
}

static const struct tier_ops *find_tier(const struct plan *plan)
{
    static const struct tier_ops ops = {.start = start};
    (void)plan;
    return &ops;
}

/* Commands are gVisor's uid 0. Under another, the server and its keeper are beyond their signals.
 */
static int leave_uid_0(void)
{
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0)
        return -1;
    if (setresuid(SERVER_UID, SERVER_UID, SERVER_UID) < 0)
        return -1;
    if (rights_raise_permitted() < 0)
        return -1;
    /* The keeper writes init's id maps, which it could not do for an undumpable child. */
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}

static int boot(sbx_error **err)
{
    if (leave_uid_0() < 0)
        return fail_errno(err, "cannot leave uid 0");
    int link = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, KEEPER_CHANNEL_FD + 1);
    if (link < 0)
        return fail_errno(err, "cannot take the link");
    if (dup2(STDERR_FILENO, STDIN_FILENO) < 0)
        return fail_errno(err, "cannot take the link");
    return link;
}

const struct guest_kernel runsc_guest = {
    .argument = GVISOR_GUEST_ARGUMENT,
    .boot = boot,
    .find_tier = find_tier,
};
