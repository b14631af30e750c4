/* The relay's process, as the keeper sees it. Only relay_process_reap can wait for it. */
#pragma once

#include "common/base/channel.h"
#include "common/base/watch.h"
#include "common/network/relay_protocol.h"

struct relay_process {
    pid_t pid; /* 0 before its start, and once it is reaped. */
    struct channel orders;
    int reports;  /* -1 unless it runs. */
    int receipts; /* For refusals. */
    int error;    /* Why it could not be started or given an order, or 0. */
};

#define RELAY_PROCESS_NONE ((struct relay_process){.orders.fd = -1, .reports = -1, .receipts = -1})

/* Runs `executable` as a relay, unless that was done already. It then waits for the next call. */
void relay_process_spawn(struct relay_process *relay, const char *executable);
/* The same, and sets it up with no rules. The files are those of RELAY_SETUP, or -1. */
void relay_process_start(struct relay_process *relay, const char *executable, int settings_file,
                         int trust_file);
/* Queues an order. Like the start, it leaves a failure in `error`. */
void relay_process_order(struct relay_process *relay, const struct outgoing *order);
void relay_process_set_rules(struct relay_process *relay, const host_rules *rules);
void relay_process_watch(const struct relay_process *relay, struct watch *watch);
/* Sends more of the queued orders. */
void relay_process_flush(struct relay_process *relay);
/* 1 with a report that has been checked, 0 if none waits, -1 if the relay is gone or lies. */
int relay_process_receive(struct relay_process *relay, struct relay_report *report);
/* Lets the relay go on after a refusal. */
void relay_process_send_receipt(struct relay_process *relay);
void relay_process_kill(struct relay_process *relay);
/* Reaps a relay that has been killed. */
void relay_process_reap(struct relay_process *relay, bool wait);
