/* How the keeper starts and ends a sandbox, for each tier. */
#pragma once

#include "common/base/channel.h"
#include "keeper/limits/limiter.h"

/* The sandbox's first process, as the keeper holds it. */
struct init_process {
    pid_t pid;    /* 0 before its birth and once it is reaped. */
    pid_t helper; /* A second child that the tier has started, or 0. */
    int payload;  /* What a guest kernel starts first, or -1. */
    struct channel channel;
};

struct tier_ops {
    /* Starts init and sends it all that it needs before its limits. */
    int (*start)(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                 sbx_error **err);
    /* Sends it what it needs after them. May be NULL, as may `finish`. */
    int (*attach)(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                  sbx_error **err);
    /* Runs when init has been reaped, or never started: ends and removes whatever is left. */
    void (*finish)(const struct plan *plan, struct init_process *init);
};

extern const struct tier_ops native_ops, landlock_ops, runsc_ops, qemu_ops, firecracker_ops,
    in_gvisor_ops;

/* The native tier's start, with another program than init as the first process. */
int namespaces_start(const struct plan *plan, const struct limiter *limiter,
                     struct init_process *init, void (*first)(const struct plan *plan, int channel),
                     sbx_error **err);
/* jail.c: starts Firecracker, and sends init its link and its log. */
int jail_attach(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                sbx_error **err);
void jail_finish(const struct plan *plan, struct init_process *init);

/* Starts a child in new `namespaces` and in the limiter's group. Like fork, it returns twice. */
pid_t init_fork(const struct plan *plan, unsigned long namespaces, const struct limiter *limiter,
                struct init_process *init, int *child_channel, sbx_error **err);
