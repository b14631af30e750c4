/* Init: starts the keeper's commands, reaps orphans, and says how each command ended. */
#include "common/base/watch.h"
#include "init/guards.h"
#include "init/loopback.h"
#include "init/privileges.h"
#include "init/scope.h"
#include "init/spawn.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

struct running {
    uint32_t id;
    pid_t pid; /* 0 marks a free slot. */
};

struct init {
    struct inside inside;
    VEC(struct running) commands;
};

static int tell(struct init *init, uint32_t type, struct event event, const int *fds, size_t count)
{
    return channel_send_blocking(
        &init->inside.keeper,
        &(struct outgoing){
            .type = type, .data = &event, .size = sizeof event, .fds = fds, .fd_count = count});
}

static struct running *find(struct init *init, uint32_t id, pid_t pid)
{
    each (command, init->commands)
        if (id ? command->id == id && command->pid : command->pid == pid)
            return command;
    return NULL;
}

static int give_up_privileges(struct inside *inside, sbx_error **err)
{
    if (seal(inside, err) < 0)
        return -1;
    cleanup_fd int listener = inside->plan->init.shares_filter ? spawn_share_filter(inside) : -1;
    if (listener >= 0 &&
        channel_send_blocking(
            &inside->keeper,
            &(struct outgoing){.type = MSG_LISTENER, .fds = &listener, .fd_count = 1}) < 0)
        return fail_errno(err, "cannot report to the keeper");
    return 0;
}

/* The first command's guards are laid here, while init still has the right to mount. */
static int activate(struct inside *inside, const struct launch *launch,
                    const struct message *message, sbx_error **err)
{
    if (inside->plan->guards == GUARDS_BY_INIT &&
        guards_apply(&launch->read_only, launch_hidden(launch, inside->plan), err) < 0)
        return -1;
    for (size_t i = 0; i < message->fd_count; i++)
        ruleset_grant_stream(&inside->ruleset, message->fds[i]);
    return give_up_privileges(inside, err);
}

static int refuse(struct init *init, struct event event, const sbx_error *error)
{
    cleanup_buf struct buf body = {0};
    buf_add(&body, &event, sizeof event);
    buf_puts(&body, error_message(error));
    return channel_send_blocking(
        &init->inside.keeper,
        &(struct outgoing){.type = MSG_REFUSED, .data = body.data, .size = body.length});
}

static int start(struct init *init, struct message *message, sbx_error **err)
{
    struct inside *inside = &init->inside;
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct launch launch = {0};
    struct child child;
    struct running *slot = find(init, 0, 0);
    if (!slot)
        slot = vec_push(&inside->arena, &init->commands);
    if (message_decode(message, launch_codec, &launch, &arena) < 0 || inside->arena.failed ||
        !launch.argv.count)
        return fail_errno(err, "cannot read the command");
    if (!inside->sealed && activate(inside, &launch, message, err) < 0)
        return -1;

    struct event event = {.id = launch.id, .time = clock_now()};
    int result = spawn_command(inside, &launch, message, &child, &error);
    cleanup_fd int listener = child.listener;
    cleanup_fd int terminal = child.terminal;
    /* Init must not keep a folder busy, nor the command's streams open. */
    message_free(message);
    if (chdir("/") < 0)
        return fail_errno(err, "cannot return to the root");
    if (result < 0) {
        event.status = child.status;
        return refuse(init, event, error);
    }
    *slot = (struct running){launch.id, child.pid};
    event.has_listener = listener >= 0;
    event.has_terminal = terminal >= 0;
    int fds[] = {listener, terminal};
    return tell(init, MSG_STARTED, event, fds + !event.has_listener,
                event.has_listener + event.has_terminal);
}

static uint64_t cpu_time(const struct rusage *used)
{
    return (uint64_t)(used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND +
           (uint64_t)(used->ru_utime.tv_usec + used->ru_stime.tv_usec);
}

/* Once init is alone, the keeper has no other process to wait for or to measure. */
static struct event describe_exit(const struct plan *plan, uint32_t id, int status)
{
    struct event event = {.id = id, .status = status, .time = clock_now()};
    struct rusage used = {0}, own = {0};
    siginfo_t other;
    event.last =
        waitid(P_ALL, 0, &other, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 && errno == ECHILD;
    (void)getrusage(RUSAGE_CHILDREN, &used);
    /* A session's total must agree with the fallback's samples, which count init. */
    if (plan->init.counts_own_cpu)
        (void)getrusage(RUSAGE_SELF, &own);
    event.cpu = cpu_time(&used) + cpu_time(&own);
    event.peak_memory = (uint64_t)used.ru_maxrss * KIB;
    return event;
}

static int reap(struct init *init)
{
    struct signalfd_siginfo signals[8];
    int status;
    if (read(init->inside.children, signals, sizeof signals) < 0 && errno != EAGAIN)
        return -1;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        struct running *command = find(init, 0, pid);
        if (!command || WIFSTOPPED(status))
            continue;
        command->pid = 0;
        if (tell(init, MSG_EXITED, describe_exit(init->inside.plan, command->id, status), NULL, 0) <
            0)
            return -1;
    }
    return 0;
}

static int connect_inside(struct init *init, const struct message *message)
{
    uint16_t port = 0;
    cleanup_fd int fd =
        message_value(message, &port, sizeof port) < 0 ? -1 : loopback_connect(port);
    return channel_send_blocking(&init->inside.keeper, &(struct outgoing){.type = MSG_CONNECT,
                                                                          .data = &port,
                                                                          .size = sizeof port,
                                                                          .fds = &fd,
                                                                          .fd_count = fd >= 0});
}

static int obey(struct init *init, struct message *message, sbx_error **err)
{
    struct order order;
    if (message->type == MSG_START)
        return start(init, message, err);
    if (message->type == MSG_CONNECT)
        return connect_inside(init, message);
    if (message_value(message, &order, sizeof order) < 0 || order.id == 0)
        return fail(err, EBADMSG, "unexpected message from the keeper");
    if (message->type == MSG_CANCEL) {
        scope_kill(init->inside.plan, order.id);
        return reap(init) < 0 ? -1
                              : tell(init, MSG_CLEARED, (struct event){.id = order.id}, NULL, 0);
    }
    /* Unreaped, the command still owns its pid, which is also its group's. */
    const struct running *command = find(init, order.id, 0);
    if (command)
        kill(-command->pid, order.signal);
    return 0;
}

static int serve(struct init *init, sbx_error **err)
{
    for (;;) {
        cleanup_message struct message message = {0};
        int received = channel_receive(&init->inside.keeper, &message);
        if (received < 0 || (received > 0 && obey(init, &message, err) < 0))
            return -1;
        struct pollfd watched[] = {{init->inside.keeper.fd, POLLIN, 0},
                                   {init->inside.children, POLLIN, 0}};
        if (poll(watched, COUNT(watched), received ? 0 : -1) > 0 && watched[1].revents &&
            reap(init) < 0)
            return -1;
    }
}

int init_prepare(struct inside *inside, setup_function *setup, sbx_error **err)
{
    /* Blocked, a signal from a command cannot end an init that is not process 1. */
    sigset_t all, child;
    /* The keeper has reset every other signal. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "sbx-init", 0, 0, 0);

    int channel = inside->keeper.fd;
    if (close_range(0, (unsigned)channel - 1, 0) < 0 ||
        close_range((unsigned)channel + 1, INT_MAX, 0) < 0)
        return fail_errno(err, "cannot close the keeper's descriptors");
    if (inside->plan->init.avoids_oom_kill)
        inside->oom_score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    inside->children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (inside->children < 0)
        return fail_errno(err, "cannot watch for the ends of processes");
    if (ruleset_create(&inside->ruleset, inside->plan->landlock_abi) < 0)
        return fail_errno(err, "cannot make the Landlock rules");
    if (setup(inside, err) < 0)
        return -1;
    return inside->arena.failed ? fail_memory(err) : 0;
}

int init_announce(struct inside *inside, sbx_error **err)
{
    if (channel_send_blocking(&inside->keeper,
                              &(struct outgoing){.type = MSG_READY,
                                                 .data = &inside->ready,
                                                 .size = sizeof inside->ready,
                                                 .fds = inside->handover.items,
                                                 .fd_count = inside->handover.count}) < 0)
        return fail_errno(err, "cannot report to the keeper");
    each (fd, inside->handover)
        fd_close(fd);
    return 0;
}

_Noreturn void init_exit(struct inside *inside, const sbx_error *error)
{
    if (error)
        (void)send_last_failure(&inside->keeper, error);
    /* With a pid namespace, the kernel does this. */
    if (inside->kills_at_exit)
        scope_kill(inside->plan, 0);
    _exit(SBX_STATUS_FAILED);
}

_Noreturn void init_main(const struct plan *plan, int channel, setup_function *setup)
{
    struct init init = {
        .inside = {.plan = plan, .keeper = {.fd = channel}, .oom_score = -1, .children = -1}};
    sbx_error *error = NULL;
    if (init_prepare(&init.inside, setup, &error) == 0 &&
        init_announce(&init.inside, &error) == 0 &&
        (plan->guards != GUARDS_BY_KEEPER || give_up_privileges(&init.inside, &error) == 0))
        serve(&init, &error);
    init_exit(&init.inside, error);
}
