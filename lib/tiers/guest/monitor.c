/* Starts the monitor, with as few rights as it can do with. */
#include "init/privileges.h"
#include "init/spawn.h"
#include "tiers/guest/bridge.h"

#include <sys/mount.h>

static int spawn(struct bridge *bridge, int scratch, sbx_error **err)
{
    struct inside *inside = &bridge->inside;
    cleanup_message struct message fds = {0};
    struct child child;
    int link[2], log[2];
    struct passed_fd numbers[] = {
        {MONITOR_LINK_FD}, {STDOUT_FILENO}, {STDERR_FILENO}, {MONITOR_SCRATCH_FD}};
    if (channel_pair(link) < 0 || pipe2(log, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot make a channel to the guest");
    /* Out of the way of the numbers that the monitor gets. */
    int own[] = {link[0], log[0]}, *kept[] = {&bridge->link.fd, &bridge->log.fd};
    for (size_t i = 0; i < COUNT(own); i++) {
        *kept[i] = fcntl(own[i], F_DUPFD_CLOEXEC, MONITOR_SCRATCH_FD + 1);
        fd_close(&own[i]);
    }
    fds = (struct message){.fds = {link[1], log[1], fcntl(log[1], F_DUPFD_CLOEXEC, 0), scratch},
                           .fd_count = 3U + (scratch >= 0)};
    struct launch launch = {
        .argv = inside->plan->monitor.argv, .workdir = "/", .fds = {numbers, fds.fd_count}};
    strings_add(&inside->arena, &launch.environment, "TMPDIR=" MONITOR_FOLDER "/state");
    if (spawn_command(inside, &launch, &fds, &child, err) < 0)
        return -1;
    /* With nobody listening, what the filter refuses just fails. */
    fd_close(&child.listener);
    return 0;
}

int monitor_start(struct bridge *bridge, sbx_error **err)
{
    struct inside *inside = &bridge->inside;
    cleanup_message struct message message = {0};
    if (inside->plan->tier == TIER_RUNSC) {
        /* Guards that are laid later must reach gVisor's file server, which has a copy of the
         * mounts. */
        if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
            return fail_errno(err, "cannot share the mounts with gVisor");
        return spawn(bridge, -1, err);
    }
    if (expect_message(&inside->keeper, MSG_MONITOR, "the keeper", &message, err) < 0 ||
        seal(inside, err) < 0)
        return -1;
    if (inside->plan->tier == TIER_QEMU)
        return spawn(bridge, message_take_fd(&message), err);
    bridge->link.fd = message_take_fd(&message);
    bridge->log.fd = message_take_fd(&message);
    return 0;
}
