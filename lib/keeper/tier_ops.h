/*
 * A tier, as the keeper sees it: how its sandbox is started and ended. Each tier defines one in its
 * folder of lib/tiers. caller/plan/tier.h is its other half.
 */
#pragma once

#include "common/base/channel.h"
#include "keeper/limits/limiter.h"

/* The sandbox's first process, as the keeper holds it. */
struct init_process {
    pid_t pid;       /* 0 before it starts, and once it is reaped. */
    pid_t helper;    /* A second child that the tier has started, or 0. */
    int payload;     /* The file that came with the plan, or -1. */
    VEC(int) caches; /* A tree for each lasting cache of the plan, until init has it. */
    struct channel channel;
};

struct run_rules;

/* All but `start` may be NULL. */
struct tier_ops {
    /* Starts init and sends it all that it needs before its limits. */
    int (*start)(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err);
    /* Sends init what it needs after its limits. */
    int (*attach)(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                  sbx_error **err);
    /* Runs when init has been reaped, or never started: ends and removes whatever is left. */
    void (*finish)(const struct plan *plan, struct init_process *init);
    /* Replaces the rules for commands that init runs itself. */
    void (*choose_run_rules)(const struct plan *plan, struct run_rules *rules);
    bool takes_payload;
    bool lacks_user_namespace; /* So the keeper has no rights over commands as its owner. */
};

/* Returns the tier that carries out a plan. A keeper's program chooses which function it is. */
typedef const struct tier_ops *tier_finder(const struct plan *plan);

/* For a keeper on the host: by the table of lib/tiers. */
tier_finder tier_on_host;

/* init_process.c */
/* Starts a child in new `namespaces` and in the limiter's group. Like fork, it returns twice. */
pid_t init_fork(const struct plan *plan, unsigned long namespaces, const struct limiter *limiter,
                struct init_process *init, int *child_channel, sbx_error **err);
/* Sends MSG_SIGNAL or MSG_CANCEL for a command. The loop notices an init that has gone away. */
void init_order(struct init_process *init, uint32_t type, uint32_t id, int signal);
