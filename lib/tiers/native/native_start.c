/* The native tier: namespaces, with Landlock as a second wall. */
#include "init/init.h"
#include "init/userns.h"
#include "tiers/tier.h"

#include <sched.h>

/* Only the keeper has the right to map a mount's owner. Init asks for them in this order. */
static int send_trees(const struct plan *plan, struct init_process *init, sbx_error **err)
{
    struct channel *channel = &init->channel;
    cleanup_owner_map struct owner_map map = {.userns = -1};
    each (mount, plan->mounts) {
        if (mount->kind == MOUNT_PAYLOAD)
            (void)channel_post(
                channel,
                &(struct outgoing){.type = MSG_TREE, .fds = &init->payload, .fd_count = 1});
        if (!plan->identity.remapped || !(mount->flags & MOUNT_CALLERS))
            continue;
        cleanup_fd int tree =
            tree_clone_owned(mount->source, mount->kind == MOUNT_CACHE ? 0 : mount->flags,
                             &plan->identity, &map, err);
        if (tree < 0)
            return -1;
        /* If init has failed, it has said why. */
        (void)channel_post(channel,
                           &(struct outgoing){.type = MSG_TREE, .fds = &tree, .fd_count = 1});
    }
    return 0;
}

int namespaces_start(const struct plan *plan, const struct limiter *limiter,
                     struct init_process *init, void (*first)(const struct plan *plan, int channel),
                     sbx_error **err)
{
    int channel;
    pid_t pid =
        init_fork(plan, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
                  limiter, init, &channel, err);
    if (pid == 0)
        first(plan, channel);
    if (pid < 0 || userns_map(pid, &plan->identity, err) < 0)
        return -1;
    /* Before init may go on: it reads its own affinity. */
    process_send_away(pid);
    (void)channel_post(&init->channel, &(struct outgoing){.type = MSG_MAPPED});
    return send_trees(plan, init, err);
}

static void be_init(const struct plan *plan, int channel)
{
    init_main(plan, channel, setup_namespaces);
}

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    return namespaces_start(plan, limiter, init, be_init, err);
}

const struct tier_ops native_ops = {start, NULL, NULL};
