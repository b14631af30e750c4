/* Starts a monitor as the bridge's child, with the link and the log as its standard streams. */
#include "init/spawn.h"
#include "tiers/guest/bridge.h"

/* Moves a descriptor above the numbers that the monitor's own will take in this process. */
static int move_aside(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, MONITOR_SCRATCH_FD + 1);
    fd_close(&fd);
    return moved;
}

static void pass(struct arena *arena, struct launch *launch, struct message *fds, int fd,
                 int number)
{
    *vec_push(arena, &launch->fds) = (struct passed_fd){.number = number};
    fds->fds[fds->fd_count] = fd;
    fds->fd_count++;
}

int monitor_spawn(struct bridge *bridge, int scratch, sbx_error **err)
{
    struct inside *inside = &bridge->inside;
    struct arena *arena = &inside->arena;
    cleanup_message struct message fds = {0};
    struct launch launch = {.argv = inside->plan->monitor.argv, .workdir = "/"};
    /* It closes the listener. With nobody listening, a call that the filter refuses just fails. */
    cleanup_child struct child child = NO_CHILD;
    int link[2];
    int log[2];
    if (channel_pair(link) < 0)
        return fail_errno(err, "cannot make a channel to the guest");
    if (pipe2(log, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot make a channel to the guest");
    bridge->link.fd = move_aside(link[0]);
    bridge->log.fd = move_aside(log[0]);

    pass(arena, &launch, &fds, link[1], MONITOR_LINK_FD);
    pass(arena, &launch, &fds, log[1], STDOUT_FILENO);
    pass(arena, &launch, &fds, fcntl(log[1], F_DUPFD_CLOEXEC, 0), STDERR_FILENO);
    if (scratch >= 0)
        pass(arena, &launch, &fds, scratch, MONITOR_SCRATCH_FD);
    strings_add(arena, &launch.environment, "TMPDIR=" MONITOR_FOLDER "/state");
    if (arena->failed)
        return fail_memory(err);
    return spawn_command(inside, &launch, &fds, &child, err);
}
