/* What a transport asks of the service behind it, and the stdio transport. */
#pragma once

#include "common/base/watch.h"
#include "rpc.h"

/* Waits for the events and the deadline of one round. */
void loop_wait(struct watch *watch);
/* A signalfd for SIGTERM, SIGINT and SIGHUP. */
int loop_catch_signals(void);

/* Either the server that runs commands, or the wrapper of another server. */
struct service {
    /* A line of the client; NULL stands for one that was too long. */
    void (*receive)(void *state, const char *line, size_t length);
    /* Says what the next round waits for. */
    void (*prepare)(void *state, struct watch *watch);
    /* Does the work of one round, without waiting. */
    void (*step)(void *state, const struct watch *watch);
    /* Whether it can take no more input for now. */
    bool (*full)(void *state);
    /* Called when the input has ended: whether an answer is still to come. */
    bool (*busy)(void *state);
    /* Ends every sandbox. */
    void (*stop)(void *state);
};

/* Serves until the input ends or a signal asks. Returns the exit status. */
int stdio_serve(const struct service *service, void *state, struct line_writer *client);
