/* Init's loop: starts the keeper's commands, reaps orphans, and says how each command ended. */
#include "init/init.h"

#include "common/base/watch.h"
#include "init/guards.h"
#include "init/loopback.h"
#include "init/privileges.h"
#include "init/scope.h"
#include "init/spawn.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { FREE_SLOT = 0 };

struct running {
    uint32_t id;
    pid_t pid; /* Or FREE_SLOT. */
    bool is_job;
};

struct init {
    struct inside inside;
    VEC(struct running) commands;
};

static struct running *find_by_pid(struct init *init, pid_t pid)
{
    each (command, init->commands)
        if (command->pid == pid)
            return command;
    return NULL;
}

static struct running *find_by_id(struct init *init, uint32_t id)
{
    each (command, init->commands)
        if (command->id == id && command->pid != FREE_SLOT)
            return command;
    return NULL;
}

static int send_event(struct init *init, uint32_t type, struct event event)
{
    struct outgoing message = {.type = type, .data = &event, .size = sizeof event};
    return channel_send_blocking(&init->inside.keeper, &message);
}

static int share_filter(struct inside *inside, sbx_error **err)
{
    if (!inside->plan->init.shares_filter || inside->filtered)
        return 0;
    cleanup_fd int listener = spawn_share_filter(inside);
    /* Each command then loads the filter itself. */
    if (listener < 0)
        return 0;
    struct outgoing message = {.type = MSG_LISTENER, .fds = &listener, .fd_count = 1};
    if (channel_send_blocking(&inside->keeper, &message) < 0)
        return fail_errno(err, "cannot report to the keeper");
    return 0;
}

static int give_up_privileges(struct inside *inside, sbx_error **err)
{
    if (seal(inside, err) < 0)
        return -1;
    return share_filter(inside, err);
}

/* The first command's guards are laid here, while init still has the right to mount. */
static int seal_for_first_command(struct inside *inside, const struct launch *launch,
                                  const struct message *message, sbx_error **err)
{
    if (inside->plan->guards == GUARDS_BY_INIT) {
        if (guards_apply(&launch->read_only, launch_hidden(launch, inside->plan), NULL, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < message->fd_count; i++)
        ruleset_grant_stream(&inside->ruleset, message->fds[i]);
    return give_up_privileges(inside, err);
}

static int send_refusal(struct init *init, struct event event, const sbx_error *error)
{
    cleanup_buf struct buf body = {0};
    buf_add(&body, &event, sizeof event);
    buf_puts(&body, error_message(error));
    struct outgoing message = {.type = MSG_REFUSED, .data = body.data, .size = body.length};
    return channel_send_blocking(&init->inside.keeper, &message);
}

static int send_started(struct init *init, struct event event, const struct child *child)
{
    int fds[2];
    size_t count = 0;
    event.has_listener = child->listener >= 0;
    if (event.has_listener)
        fds[count++] = child->listener;
    event.has_terminal = child->terminal >= 0;
    if (event.has_terminal)
        fds[count++] = child->terminal;
    struct outgoing message = {
        .type = MSG_STARTED, .data = &event, .size = sizeof event, .fds = fds, .fd_count = count};
    return channel_send_blocking(&init->inside.keeper, &message);
}

/* A command that cannot start is refused, and init goes on. -1 means that init itself has failed.
 */
static int start_in_slot(struct init *init, const struct launch *launch, struct message *message,
                         struct running *slot, sbx_error **err)
{
    cleanup_error sbx_error *refusal = NULL;
    cleanup_child struct child child = NO_CHILD;
    struct event event = {.id = launch->id, .time = clock_now()};
    int spawned = spawn_command(&init->inside, launch, message, &child, &refusal);
    /* Init must not keep the command's streams open, nor its folder busy. */
    message_free(message);
    if (chdir("/") < 0)
        return fail_errno(err, "cannot return to the root");
    if (spawned < 0) {
        event.status = child.status;
        return send_refusal(init, event, refusal);
    }
    *slot = (struct running){launch->id, child.pid, launch->is_job};
    return send_started(init, event, &child);
}

static int start(struct init *init, struct message *message, sbx_error **err)
{
    struct inside *inside = &init->inside;
    cleanup_arena struct arena arena = {0};
    struct launch launch = {0};
    struct running *slot = find_by_pid(init, FREE_SLOT);
    if (!slot)
        slot = vec_push(&inside->arena, &init->commands);
    if (inside->arena.failed)
        return fail_memory(err);
    if (message_decode(message, launch_codec, &launch, &arena) < 0)
        return fail_errno(err, "cannot read the command");
    if (!launch.argv.count)
        return fail(err, EBADMSG, "the command came without its program");
    if (!inside->sealed && seal_for_first_command(inside, &launch, message, err) < 0)
        return -1;
    return start_in_slot(init, &launch, message, slot, err);
}

static uint64_t cpu_time(const struct rusage *used)
{
    return (uint64_t)(used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND +
           (uint64_t)(used->ru_utime.tv_usec + used->ru_stime.tv_usec);
}

static bool has_no_children(void)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
        return false;
    return errno == ECHILD;
}

/* Once init is alone, the keeper has no other process to wait for or to measure. */
static struct event describe_exit(const struct plan *plan, uint32_t id, int status)
{
    struct event event = {.id = id, .status = status, .time = clock_now()};
    struct rusage reaped = {0};
    struct rusage own = {0};
    event.last = has_no_children();
    (void)getrusage(RUSAGE_CHILDREN, &reaped);
    if (plan->init.counts_own_cpu)
        (void)getrusage(RUSAGE_SELF, &own);
    event.cpu = cpu_time(&reaped) + cpu_time(&own);
    event.peak_memory = (uint64_t)reaped.ru_maxrss * KIB;
    return event;
}

static int report_change(struct init *init, struct running *command, int status)
{
    if (!WIFSTOPPED(status)) {
        command->pid = FREE_SLOT;
        return send_event(init, MSG_EXITED, describe_exit(init->inside.plan, command->id, status));
    }
    if (!command->is_job)
        return 0;
    return send_event(init, MSG_STOPPED, (struct event){.id = command->id, .status = status});
}

static int reap(struct init *init)
{
    struct signalfd_siginfo signals[8];
    if (read(init->inside.children, signals, sizeof signals) < 0 && errno != EAGAIN)
        return -1;
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return 0;
        struct running *command = find_by_pid(init, pid);
        if (command && report_change(init, command, status) < 0)
            return -1;
    }
}

static int connect_inside(struct init *init, const struct message *request)
{
    uint16_t port = 0;
    cleanup_fd int socket = -1;
    if (message_value(request, &port, sizeof port) == 0)
        socket = loopback_connect(port);
    struct outgoing answer = {.type = MSG_CONNECT, .data = &port, .size = sizeof port};
    if (socket >= 0) {
        answer.fds = &socket;
        answer.fd_count = 1;
    }
    return channel_send_blocking(&init->inside.keeper, &answer);
}

static int cancel(struct init *init, uint32_t id)
{
    scope_kill(init->inside.plan, id);
    if (reap(init) < 0)
        return -1;
    return send_event(init, MSG_CLEARED, (struct event){.id = id});
}

/* Until it is reaped, the command owns its pid, which is also its process group's. */
static void pass_signal(struct init *init, struct order order)
{
    const struct running *command = find_by_id(init, order.id);
    if (command)
        kill(-command->pid, order.signal);
}

static int obey(struct init *init, struct message *message, sbx_error **err)
{
    struct order order;
    if (message->type == MSG_START)
        return start(init, message, err);
    if (message->type == MSG_CONNECT)
        return connect_inside(init, message);
    /* An id of 0 would mean every process of the sandbox. */
    if (message_value(message, &order, sizeof order) < 0 || order.id == 0)
        return fail(err, EBADMSG, "unexpected message from the keeper");
    if (message->type == MSG_CANCEL)
        return cancel(init, order.id);
    pass_signal(init, order);
    return 0;
}

/* Reaps the children that have ended. First it waits up to `milliseconds` for that or a message. */
static int await_and_reap(struct init *init, int milliseconds)
{
    struct pollfd watched[] = {{.fd = init->inside.children, .events = POLLIN},
                               {.fd = init->inside.keeper.fd, .events = POLLIN}};
    if (poll(watched, COUNT(watched), milliseconds) <= 0)
        return 0;
    if (!watched[0].revents)
        return 0;
    return reap(init);
}

/* Returns when the keeper has gone away, or init has failed. */
static void serve(struct init *init, sbx_error **err)
{
    enum { NO_WAIT = 0, FOREVER = -1 };
    for (;;) {
        cleanup_message struct message message = {0};
        int wait = FOREVER;
        int received = channel_receive(&init->inside.keeper, &message);
        if (received < 0)
            return;
        if (received > 0) {
            if (obey(init, &message, err) < 0)
                return;
            /* The channel may hold the next message already, which poll would not show. */
            wait = NO_WAIT;
        }
        if (await_and_reap(init, wait) < 0)
            return;
    }
}

static int get_ready(struct inside *inside, setup_function *setup, sbx_error **err)
{
    if (init_prepare(inside, setup, err) < 0)
        return -1;
    if (init_announce(inside, err) < 0)
        return -1;
    if (inside->plan->init.seals_early)
        return give_up_privileges(inside, err);
    /* Only the Landlock rules wait for the command, whose streams they must grant. */
    if (!inside->plan->init.filters_early)
        return 0;
    if (drop_rights(inside, err) < 0)
        return -1;
    return share_filter(inside, err);
}

_Noreturn void init_main(const struct plan *plan, int channel, setup_function *setup)
{
    struct init init = {
        .inside = {.plan = plan, .keeper = {.fd = channel}, .oom_score = -1, .children = -1}};
    sbx_error *error = NULL;
    if (get_ready(&init.inside, setup, &error) == 0)
        serve(&init, &error);
    init_exit(&init.inside, error);
}
