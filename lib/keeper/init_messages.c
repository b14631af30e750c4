/* Hears what init says about the sandbox, and notices when init is gone. */
#include "keeper/keeper.h"

#include <sys/wait.h>

static int take_fd_if(bool is_attached, struct message *message)
{
    if (!is_attached)
        return -1;
    return message_take_fd(message);
}

static void take_ready(struct keeper *keeper, struct message *message)
{
    struct ready ready = {0};
    (void)message_value(message, &ready, sizeof ready);
    int resolver = take_fd_if(ready.has_resolver, message);
    int listener4 = take_fd_if(ready.has_listener4, message);
    int listener6 = take_fd_if(ready.has_listener6, message);
    network_attach(keeper->network, resolver, listener4, listener6);
    if (ready.has_namespaces) {
        keeper->namespaces[NAMESPACE_USER] = message_take_fd(message);
        keeper->namespaces[NAMESPACE_MOUNT] = message_take_fd(message);
    }
    for (int folder = message_take_fd(message); folder >= 0; folder = message_take_fd(message))
        *vec_push(&keeper->arena, &keeper->limiter.memory_folders) = folder;
    protection_take_stand_ins(keeper);

    keeper->state = SANDBOX_READY;
    limiter_pause_quota(&keeper->limiter, false);
    if (!keeper->plan.keeper.announces_ready)
        return;
    /* The caller would wait for ever. */
    if (channel_post(&keeper->caller, &(struct outgoing){.type = MSG_READY}) < 0)
        sandbox_end(keeper, SBX_SETUP_FAILED, "the sandbox's keeper could not reach its caller");
}

static void take_connection(struct keeper *keeper, struct message *message)
{
    uint16_t port;
    if (message_value(message, &port, sizeof port) == 0)
        network_connected_inside(keeper->network, port, message_take_fd(message));
}

/* Where the keeper lays the guards, the set-up is not complete until the first command comes. */
static bool is_setting_up(const struct keeper *keeper)
{
    if (keeper->state == SANDBOX_STARTING)
        return true;
    return keeper->plan.guards == GUARDS_BY_KEEPER && !keeper->last_id;
}

/* Init went away by itself. Under cgroup v2 that is how running out of memory looks. */
static void lose_init(struct keeper *keeper)
{
    channel_close(&keeper->init.channel);
    budget_check(keeper);
    if (!keeper->failure && is_setting_up(keeper))
        error_set(&keeper->failure, EPIPE, "the sandbox's init died while it was setting up");
    if (keeper->failure)
        sandbox_end(keeper, SBX_SETUP_FAILED, error_message(keeper->failure));
    else
        sandbox_end(keeper, SBX_SIGNALED, "the sandbox's init was killed");
}

static void take_message(struct keeper *keeper, struct message *message)
{
    switch (message->type) {
    case MSG_FAILED:
        (void)failure_from(message, &keeper->failure);
        lose_init(keeper);
        break;
    case MSG_READY:
        take_ready(keeper, message);
        break;
    case MSG_LISTENER:
        keeper->listener = listener_take(message);
        break;
    case MSG_VIOLATION:
        if (keeper->rules.violation)
            keeper->rules.violation(keeper, message);
        break;
    case MSG_DIAL:
        if (keeper->rules.dial)
            keeper->rules.dial(keeper, message);
        break;
    case MSG_CONNECT:
        take_connection(keeper, message);
        break;
    default:
        run_event(keeper, message);
    }
}

static void hear_init(struct keeper *keeper)
{
    (void)channel_flush(&keeper->init.channel);
    while (keeper->state < SANDBOX_DYING) {
        cleanup_message struct message message = {0};
        int received = channel_receive(&keeper->init.channel, &message);
        if (received == 0)
            return;
        if (received < 0)
            lose_init(keeper);
        else
            take_message(keeper, &message);
    }
}

/* It leaves init to be reaped, so that its pid cannot be reused before it is killed. */
static bool has_ended(const struct init_process *init)
{
    siginfo_t ended = {0};
    if (!init->pid)
        return false;
    if (waitid(P_PID, (id_t)init->pid, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return false;
    return ended.si_pid != 0;
}

void sandbox_check_init(struct keeper *keeper)
{
    if (!has_ended(&keeper->init))
        return;
    hear_init(keeper);
    if (keeper->state < SANDBOX_DYING)
        lose_init(keeper);
    sandbox_finish(keeper);
}

void sandbox_watch(struct keeper *keeper, struct watch *watch)
{
    watch_add(watch, keeper->listener, POLLIN);
    if (keeper->state < SANDBOX_DYING)
        watch_add(watch, keeper->init.channel.fd, channel_events(&keeper->init.channel));
    network_watch(keeper->network, watch);
}

void sandbox_step(struct keeper *keeper, const struct watch *watch)
{
    if (watch_got(watch, keeper->init.channel.fd))
        hear_init(keeper);
    listener_step(keeper, NULL, watch);
    network_step(keeper->network, watch);
    /* A caller that does not read must not make the queue grow. */
    bool tells_use = keeper->plan.keeper.announces_ready && !keeper->caller.out.length;
    if (network_take_port_use(keeper->network) && tells_use)
        (void)channel_post(&keeper->caller, &(struct outgoing){.type = MSG_PORT_USED});
}
