/* The VM tiers, in the keeper and the bridge: start the monitor in a native sandbox, or its jail.
 */
#include "common/base/file.h"
#include "init/privileges.h"
#include "tiers/guest/bridge.h"
#include "tiers/guest/guest_runs.h"
#include "tiers/guest/staging.h"
#include "tiers/native/native.h"
#include "tiers/vm/jail.h"
#include "tiers/vm/vm.h"

static int start(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 first_process *run_bridge, sbx_error **err)
{
    const char *staging = guest_staging_folder(plan);
    if (staging && mkdir(staging, 0700) < 0)
        return fail_errno(err, "cannot make %s", staging);
    return namespaces_start(plan, limiter, init, run_bridge, err);
}

/* A staging folder that is not empty holds the only copy of a command's work, and stays. */
static void remove_staging(const struct plan *plan, struct init_process *init)
{
    const char *staging = guest_staging_folder(plan);
    (void)init;
    if (staging)
        (void)rmdir(staging);
}

/* In the bridge: waits for the keeper's MSG_MONITOR, and gives up every privilege. */
static int receive_and_seal(struct bridge *bridge, struct message *message, sbx_error **err)
{
    if (expect_message(&bridge->inside.keeper, MSG_MONITOR, "the keeper", message, err) < 0)
        return -1;
    return seal(&bridge->inside, err);
}

/* The drive has no name, so it is gone with the last process that holds it. */
static int make_scratch_drive(const char *vm_folder)
{
    cleanup_fd int folder = open(vm_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    cleanup_fd int empty = openat(folder, "scratch.img", O_RDONLY | O_CLOEXEC);
    if (empty < 0)
        return -1;
    cleanup_fd int drive = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (drive < 0)
        return -1;
    if (fd_copy_sparse(empty, drive) < 0)
        return -1;
    return fd_take(&drive);
}

static int send_scratch_drive(const struct plan *plan, const struct limiter *limiter,
                              struct init_process *init, sbx_error **err)
{
    const char *folder = vm_detail(plan, VM_FOLDER);
    (void)limiter;
    cleanup_fd int drive = make_scratch_drive(folder);
    if (drive < 0)
        return fail_errno(err, "cannot make the VM's scratch drive in %s", folder);
    (void)channel_post(&init->channel,
                       &(struct outgoing){.type = MSG_MONITOR, .fds = &drive, .fd_count = 1});
    return 0;
}

static int spawn_qemu(struct bridge *bridge, sbx_error **err)
{
    cleanup_message struct message drive = {0};
    if (receive_and_seal(bridge, &drive, err) < 0)
        return -1;
    return monitor_spawn(bridge, message_take_fd(&drive), err);
}

static void run_qemu_bridge(const struct plan *plan, int channel)
{
    bridge_main(plan, channel, setup_namespaces, spawn_qemu);
}

static int start_qemu(const struct plan *plan, const struct limiter *limiter,
                      struct init_process *init, sbx_error **err)
{
    return start(plan, limiter, init, run_qemu_bridge, err);
}

const struct tier_ops qemu_ops = {
    .start = start_qemu,
    .attach = send_scratch_drive,
    .finish = remove_staging,
    .choose_run_rules = guest_choose_run_rules,
    .takes_payload = true,
};

/* Firecracker runs in its jail already, so the bridge only takes its link and its log. */
static int join_firecracker(struct bridge *bridge, sbx_error **err)
{
    cleanup_message struct message streams = {0};
    if (receive_and_seal(bridge, &streams, err) < 0)
        return -1;
    bridge->link.fd = message_take_fd(&streams);
    bridge->log.fd = message_take_fd(&streams);
    return 0;
}

static void run_firecracker_bridge(const struct plan *plan, int channel)
{
    bridge_main(plan, channel, setup_namespaces, join_firecracker);
}

static int start_firecracker(const struct plan *plan, const struct limiter *limiter,
                             struct init_process *init, sbx_error **err)
{
    return start(plan, limiter, init, run_firecracker_bridge, err);
}

static void finish_firecracker(const struct plan *plan, struct init_process *init)
{
    jail_finish(init);
    remove_staging(plan, init);
}

const struct tier_ops firecracker_ops = {
    .start = start_firecracker,
    .attach = jail_attach,
    .finish = finish_firecracker,
    .choose_run_rules = guest_choose_run_rules,
    .takes_payload = true,
};
