/* The loop, and the stdio transport. What answers the messages is a service. */
#pragma once

#include "rpc.h"

#include <poll.h>

/* What one round of the loop waits for. */
struct waits {
    struct pollfd *fds;
    size_t count, capacity;
    uint64_t deadline;
};

/* Returns a ticket for waits_got, which holds for this round. 0 is no ticket. */
size_t waits_add(struct waits *waits, int fd, short events);
bool waits_got(const struct waits *waits, size_t ticket);
void waits_until(struct waits *waits, uint64_t deadline);

void waits_wait(struct waits *waits);
/* A signalfd for SIGTERM, SIGINT and SIGHUP. */
int catch_signals(void);

struct service {
    /* A line of the client; NULL stands for one that was too long. */
    void (*receive)(void *state, const char *line, size_t length);
    void (*prepare)(void *state, struct waits *waits);
    void (*step)(void *state, const struct waits *waits);
    /* Whether it can take no more input for now. */
    bool (*full)(void *state);
    /* Called when the input has ended: whether anything is still owed. */
    bool (*busy)(void *state);
    /* Ends every sandbox. */
    void (*stop)(void *state);
};

/* Serves until the input ends or a signal asks. Returns the exit status. */
int stdio_serve(const struct service *service, void *state, struct line_writer *client);
