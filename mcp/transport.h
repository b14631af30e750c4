/* The loop, and the stdio transport. What answers the messages is a service. */
#pragma once

#include "common/base/watch.h"
#include "rpc.h"

/* Waits for the events and the deadline of one round. */
void loop_wait(struct watch *watch);
/* A signalfd for SIGTERM, SIGINT and SIGHUP. */
int loop_catch_signals(void);

struct service {
    /* A line of the client; NULL stands for one that was too long. */
    void (*receive)(void *state, const char *line, size_t length);
    void (*prepare)(void *state, struct watch *watch);
    void (*step)(void *state, const struct watch *watch);
    /* Whether it can take no more input for now. */
    bool (*full)(void *state);
    /* Called when the input has ended: whether anything is still owed. */
    bool (*busy)(void *state);
    /* Ends every sandbox. */
    void (*stop)(void *state);
};

/* Serves until the input ends or a signal asks. Returns the exit status. */
int stdio_serve(const struct service *service, void *state, struct line_writer *client);
