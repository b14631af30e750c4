/* The native tier, in the keeper: starts init in new namespaces. */
#include "init/userns.h"
#include "tiers/native/native.h"

#include <sched.h>

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)

/* A failure to send is left to init: if it has gone away, it has said why. */
static void send_tree(struct init_process *init, int tree)
{
    struct outgoing message = {.type = MSG_TREE, .fds = &tree, .fd_count = 1};
    (void)channel_post(&init->channel, &message);
}

static int send_next_cache(struct init_process *init)
{
    each (tree, init->caches) {
        if (*tree < 0)
            continue;
        send_tree(init, *tree);
        fd_close(tree);
        return 0;
    }
    return -1;
}

static bool needs_mapped_owner(const struct plan *plan, const struct mount *mount)
{
    return plan->identity.remapped && (mount->flags & MOUNT_CALLERS);
}

/* Only the keeper has the right to map a mount's owner. Init asks for the trees in this order. */
static int send_trees(const struct plan *plan, struct init_process *init, sbx_error **err)
{
    cleanup_owner_map struct owner_map map = {.userns = -1};
    if (plan->root_layer) {
        unsigned flags = MOUNT_WRITABLE | MOUNT_OVERLAID;
        cleanup_fd int root = tree_clone_owned(plan->root_layer, flags, &plan->identity, &map, err);
        if (root < 0)
            return -1;
        send_tree(init, root);
    }
    each (mount, plan->mounts) {
        if (mount->kind == MOUNT_PAYLOAD)
            send_tree(init, init->payload);
        if (mount->flags & MOUNT_LASTING) {
            if (send_next_cache(init) < 0)
                return fail(err, EBADMSG, "the plan came without its caches");
            continue;
        }
        if (!needs_mapped_owner(plan, mount))
            continue;
        cleanup_fd int tree =
            tree_clone_owned(mount->source, mount_source_flags(mount), &plan->identity, &map, err);
        if (tree < 0)
            return -1;
        send_tree(init, tree);
    }
    return 0;
}

int namespaces_start(const struct plan *plan, const struct limiter *limiter,
                     struct init_process *init, first_process *first, sbx_error **err)
{
    int channel;
    pid_t pid = init_fork(plan, NAMESPACES, limiter, init, &channel, err);
    if (pid < 0)
        return -1;
    if (pid == 0)
        first(plan, channel);
    if (userns_map(pid, &plan->identity, err) < 0)
        return -1;
    /* This must come before init may go on, because init reads its own affinity. */
    process_send_away(pid);
    (void)channel_post(&init->channel, &(struct outgoing){.type = MSG_MAPPED});
    return send_trees(plan, init, err);
}

static void run_init(const struct plan *plan, int channel)
{
    init_main(plan, channel, setup_namespaces);
}

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err)
{
    return namespaces_start(plan, limiter, init, run_init, err);
}

const struct tier_ops native_ops = {.start = start};
