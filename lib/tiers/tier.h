/* How the keeper starts and ends a sandbox, for each tier. */
#pragma once

#include "base/channel.h"
#include "limits/limiter.h"

/* The sandbox's first process, as the keeper holds it. */
struct init_process {
    pid_t pid;
    int pidfd;
    struct channel channel;
};

struct tier_ops {
    /* Starts init and sends it all that it needs before its limits. */
    int (*start)(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err);
    /* Runs when init has been reaped, or never started: ends and removes whatever is left. */
    void (*finish)(const struct plan *plan);
};

extern const struct tier_ops native_ops, landlock_ops;

/* Starts a child in new `namespaces` and in the limiter's group. Like fork, it returns twice. */
pid_t init_fork(const struct plan *plan, unsigned long namespaces, const struct limiter *limiter,
                struct init_process *init, int *child_channel, sbx_error **err);
