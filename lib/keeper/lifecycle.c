/* The life of the sandbox as a whole: its start, init's messages, and its end. */
#include "keeper/keeper.h"
#include "keeper/keeper_rights.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int send_limits(struct keeper *keeper, sbx_error **err)
{
    struct limiter *limiter = &keeper->limiter;
    limiter->init = keeper->init.pid;
    if (limiter->ops->configure(limiter, err) < 0)
        return -1;
    if (keeper->arena.failed)
        return fail_memory(err);
    /* If init has failed, it has said why. */
    int sent =
        channel_post(&keeper->init.channel, &(struct outgoing){.type = MSG_LIMITS,
                                                               .codec = limits_inside_codec,
                                                               .data = &limiter->inside,
                                                               .fds = limiter->joins.items,
                                                               .fd_count = limiter->joins.count});
    if (sent < 0 && errno != EPIPE)
        return fail_errno(err, "cannot send init its limits");
    each (fd, limiter->joins)
        fd_close(fd);
    return 0;
}

/* After init's birth, so that the proxy's credentials were never in its memory. */
static int open_network(struct keeper *keeper, sbx_error **err)
{
    const struct plan *plan = &keeper->plan;
    cleanup_message struct message message = {0};
    if (!plan->keeper.serves_network)
        return 0;
    if ((plan->allowed.count || plan->published.count) &&
        expect_message(&keeper->caller, MSG_NETWORK, "the caller", &message, err) < 0)
        return -1;
    keeper->network = network_new(plan, &keeper_network_hooks, keeper, &message, err);
    return keeper->network ? 0 : -1;
}

/* Each command of a session takes some. Init has started already, and keeps the caller's limit. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int sandbox_start(struct keeper *keeper, sbx_error **err)
{
    struct limiter *limiter = &keeper->limiter;
    const struct plan *plan = &keeper->plan;
    keeper->rules = init_run_rules(plan);
    if (keeper->tier->choose_run_rules)
        keeper->tier->choose_run_rules(plan, &keeper->rules);
    limiter_init(limiter, plan, &keeper->arena, &keeper->degraded);
    keeper->folders = (struct memory_folders){.limiter = limiter, .namespaces = keeper->namespaces};
    limiter->paused_quota = plan->keeper.starts_unthrottled;
    if (limiter->ops->before_init && limiter->ops->before_init(limiter, err) < 0)
        return -1;
    if (keeper->tier->start(&keeper->plan, limiter, &keeper->init, err) < 0 ||
        send_limits(keeper, err) < 0 ||
        (keeper->tier->attach && keeper->tier->attach(plan, limiter, &keeper->init, err) < 0))
        return -1;
    if (plan_is_session(plan))
        allow_more_descriptors();
    if (open_network(keeper, err) < 0)
        return -1;
    /* Init is setting up meanwhile, so the time that this takes does not delay the command. */
    return keeper_give_up_rights(plan, keeper->tier, err);
}

/* A result waits for this unless init was alone: no process can touch the workspace after it. */
static void finish(struct keeper *keeper)
{
    if (keeper->init.pid)
        while (waitpid(keeper->init.pid, NULL, __WALL) < 0 && errno == EINTR)
            continue;
    keeper->limiter.init = keeper->init.pid = 0;
    if (keeper->tier->finish)
        keeper->tier->finish(&keeper->plan, &keeper->init);
    keeper->state = SANDBOX_GONE;

    channel_close(&keeper->init.channel);
    limiter_call(&keeper->limiter, destroy);
    each (folder, keeper->limiter.memory_folders)
        fd_close(folder);
    network_wind_down(keeper->network);
    if (keeper->failure && (plan_is_session(&keeper->plan) || !keeper->last_id))
        (void)send_failure(&keeper->caller, keeper->failure);
    each_run (run, keeper)
        run_cleared(keeper, run);
    /* For what a session's background processes did after its last command. */
    if (plan_is_session(&keeper->plan) && keeper->activated)
        (void)protection_review(keeper, NULL, false, NULL);
}

void sandbox_end(struct keeper *keeper, sbx_outcome outcome, const char *message)
{
    if (keeper->state >= SANDBOX_DYING)
        return;
    each_run (run, keeper)
        run_conclude(keeper, run, outcome, message);
    keeper->state = SANDBOX_DYING;
    fd_close(&keeper->namespaces[0]);
    fd_close(&keeper->namespaces[1]);
    if (!keeper->init.pid) {
        finish(keeper);
        return;
    }
    kill(keeper->init.pid, SIGKILL);
    /* A throttled process needs CPU time even to die. */
    if (outcome != SBX_EXITED || keeper->limiter.usage.cpu > MILLISECOND * 4) {
        limiter_call(&keeper->limiter, kill);
        limiter_pause_quota(&keeper->limiter, true);
    }
}

static void take_ready(struct keeper *keeper, struct message *message)
{
    struct ready ready = {0};
    (void)message_value(message, &ready, sizeof ready);
    int resolver = ready.has_resolver ? message_take_fd(message) : -1;
    int listener4 = ready.has_listener4 ? message_take_fd(message) : -1;
    int listener6 = ready.has_listener6 ? message_take_fd(message) : -1;
    network_attach(keeper->network, resolver, listener4, listener6);
    for (size_t i = 0; ready.has_namespaces && i < COUNT(keeper->namespaces); i++)
        keeper->namespaces[i] = message_take_fd(message);
    for (int folder; (folder = message_take_fd(message)) >= 0;)
        *vec_push(&keeper->arena, &keeper->limiter.memory_folders) = folder;
    keeper->state = SANDBOX_READY;
    limiter_pause_quota(&keeper->limiter, false);
    if (keeper->plan.keeper.announces_ready)
        (void)channel_post(&keeper->caller, &(struct outgoing){.type = MSG_READY});
}

static void take_connection(struct keeper *keeper, struct message *message)
{
    uint16_t port;
    if (message_value(message, &port, sizeof port) == 0)
        network_connected_inside(keeper->network, port, message_take_fd(message));
}

/* Init went away by itself. Under cgroup v2 that is how running out of memory looks. */
static void lose_init(struct keeper *keeper)
{
    channel_close(&keeper->init.channel);
    budget_check(keeper);
    if ((keeper->state == SANDBOX_STARTING ||
         (keeper->plan.guards == GUARDS_BY_KEEPER && !keeper->last_id)) &&
        !keeper->failure)
        error_set(&keeper->failure, EPIPE, "the sandbox's init died while it was setting up");
    sandbox_end(keeper, keeper->failure ? SBX_SETUP_FAILED : SBX_SIGNALED,
                keeper->failure ? error_message(keeper->failure) : "the sandbox's init was killed");
}

static void hear_init(struct keeper *keeper)
{
    (void)channel_flush(&keeper->init.channel);
    for (int received = 1; received > 0 && keeper->state < SANDBOX_DYING;) {
        cleanup_message struct message message = {0};
        received = channel_receive(&keeper->init.channel, &message);
        if (received > 0 && message.type == MSG_FAILED)
            received = failure_from(&message, &keeper->failure);
        if (received < 0)
            lose_init(keeper);
        else if (received && message.type == MSG_READY)
            take_ready(keeper, &message);
        else if (received && message.type == MSG_LISTENER)
            keeper->listener = message_take_fd(&message);
        else if (received && message.type == MSG_VIOLATION && keeper->rules.violation)
            keeper->rules.violation(keeper, &message);
        else if (received && message.type == MSG_CONNECT)
            take_connection(keeper, &message);
        else if (received)
            run_event(keeper, &message);
    }
}

void sandbox_watch(struct keeper *keeper, struct watch *watch)
{
    watch_add(watch, keeper->listener, POLLIN);
    if (keeper->state < SANDBOX_DYING)
        watch_add(watch, keeper->init.channel.fd, channel_events(&keeper->init.channel));
    network_watch(keeper->network, watch);
}

void sandbox_check_init(struct keeper *keeper)
{
    siginfo_t ended = {0};
    if (!keeper->init.pid ||
        waitid(P_PID, (id_t)keeper->init.pid, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
        !ended.si_pid)
        return;
    hear_init(keeper);
    if (keeper->state < SANDBOX_DYING)
        lose_init(keeper);
    finish(keeper);
}

void sandbox_step(struct keeper *keeper, const struct watch *watch)
{
    if (watch_got(watch, keeper->init.channel.fd))
        hear_init(keeper);
    listener_step(keeper, NULL, watch);
    network_step(keeper->network, watch);
}
