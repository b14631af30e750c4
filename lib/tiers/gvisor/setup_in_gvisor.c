/* Set-up under the runsc tier, where the bundle has made the mounts and gVisor is the wall. */
#include "init/loopback.h"
#include "init/privileges.h"

int setup_in_gvisor(struct inside *inside, sbx_error **err)
{
    const struct plan *plan = inside->plan;
    cleanup_message struct message mapped = {0};
    struct limits_inside limits = {0};
    struct network_maker maker;
    network_begin(inside, &maker);
    if (expect_message(&inside->keeper, MSG_MAPPED, "the keeper", &mapped, err) < 0 ||
        become(plan->identity.uid, plan->identity.gid, err) < 0 ||
        join_limits(inside, &limits, err) < 0 || network_enter(inside, &maker, err) < 0)
        return -1;

    choose_cpus(inside);
    each (mount, plan->mounts) {
        int folder = mount_in_memory(mount) ? open(mount->target, O_RDONLY | O_CLOEXEC) : -1;
        if (folder >= 0)
            *vec_push(&inside->arena, &inside->handover) = folder;
    }
    return 0;
}
