/* Starts the sandbox: the steps, in their order. The keeper reads no project before it has dropped
 * its rights. */
#include "keeper/keeper.h"
#include "keeper/keeper_rights.h"
#include "keeper/network/trust.h"

#include <signal.h>
#include <sys/resource.h>

#define CLEARING_PATIENCE (5 * SECOND)

static void take_cleared(struct keeper *keeper, struct run *run, const struct event *event,
                         const char *note)
{
    (void)event;
    (void)note;
    run_cleared(keeper, run);
}

static void choose_run_rules(struct keeper *keeper)
{
    keeper->rules =
        (struct run_rules){.cleared = take_cleared, .network_hooks = &keeper_network_hooks};
    if (sandbox_outlives_commands(keeper)) {
        keeper->rules.asks = true;
        keeper->rules.clearing = CLEARING_PATIENCE;
    }
    if (keeper->tier->choose_run_rules)
        keeper->tier->choose_run_rules(&keeper->plan, &keeper->rules);
}

static int prepare_limiter(struct keeper *keeper, sbx_error **err)
{
    struct limiter *limiter = &keeper->limiter;
    limiter_init(limiter, &keeper->plan, &keeper->arena, &keeper->degraded);
    keeper->folders = (struct memory_folders){.limiter = limiter, .namespaces = keeper->namespaces};
    limiter->paused_quota = keeper->plan.keeper.starts_unthrottled;
    if (!limiter->ops->before_init)
        return 0;
    return limiter->ops->before_init(limiter, err);
}

static int send_limits(struct keeper *keeper, sbx_error **err)
{
    struct limiter *limiter = &keeper->limiter;
    limiter->init = keeper->init.pid;
    if (limiter->ops->configure(limiter, err) < 0)
        return -1;
    if (keeper->arena.failed)
        return fail_memory(err);
    struct outgoing limits = {.type = MSG_LIMITS,
                              .codec = limits_inside_codec,
                              .data = &limiter->inside,
                              .fds = limiter->joins.items,
                              .fd_count = limiter->joins.count};
    /* EPIPE means that init has failed, and then it has said why. */
    if (channel_post(&keeper->init.channel, &limits) < 0 && errno != EPIPE)
        return fail_errno(err, "cannot send init its limits");
    each (fd, limiter->joins)
        fd_close(fd);
    return 0;
}

static int start_init(struct keeper *keeper, sbx_error **err)
{
    const struct tier_ops *tier = keeper->tier;
    if (tier->start(&keeper->plan, &keeper->limiter, &keeper->init, err) < 0)
        return -1;
    if (send_limits(keeper, err) < 0)
        return -1;
    if (!tier->attach)
        return 0;
    return tier->attach(&keeper->plan, &keeper->limiter, &keeper->init, err);
}

/* Init has started already, so commands inherit neither of these. */
static void prepare_own_process(void)
{
    struct rlimit limit;
    /* It comes if a process opens a protected file in the moment that the keeper holds a lease. */
    signal(SIGIO, SIG_IGN);
    /* Each command takes some descriptors, and each protected file one. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int open_network(struct keeper *keeper, sbx_error **err)
{
    const struct plan *plan = &keeper->plan;
    cleanup_message struct message message = {0};
    if (!plan->keeper.serves_network)
        return 0;
    if (plan_has_outside_traffic(plan)) {
        if (expect_message(&keeper->caller, MSG_NETWORK, "the caller", &message, err) < 0)
            return -1;
    }
    keeper->network = network_new(plan, keeper->rules.network_hooks, keeper, &message,
                                  &keeper->preloaded_relay, err);
    if (!keeper->network)
        return -1;
    if (plan->reads_requests)
        return network_fill_trust_files(keeper->network, &keeper->plan, err);
    return 0;
}

int sandbox_start(struct keeper *keeper, sbx_error **err)
{
    choose_run_rules(keeper);
    protection_init(keeper);
    if (prepare_limiter(keeper, err) < 0)
        return -1;
    /* Init makes the root, so it must wait if the relay's certificate belongs there. */
    bool relay_comes_first = keeper->plan.reads_requests;
    if (relay_comes_first && open_network(keeper, err) < 0)
        return -1;
    if (start_init(keeper, err) < 0)
        return -1;
    prepare_own_process();
    if (!relay_comes_first && open_network(keeper, err) < 0)
        return -1;
    /* Init is still setting up, so these take place in time that the keeper would spend waiting. */
    if (keeper_give_up_rights(&keeper->plan, keeper->tier, err) < 0)
        return -1;
    return protection_prepare(keeper, err);
}
