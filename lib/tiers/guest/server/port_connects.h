/* The guest server's connections to published ports, until it is known whether they were made. */
#pragma once

#include "tiers/guest/network/link_sockets.h"

struct port_connect {
    uint32_t id; /* 0 marks a free slot. */
    uint16_t port;
    int fd;
    size_t tried; /* How many of localhost's addresses. */
    uint64_t deadline;
};

typedef VEC(struct port_connect) port_connects;

/* Takes the host's LINK_OPEN. The answer follows now or in a later step. */
int port_connects_add(port_connects *connects, struct link_sockets *sockets,
                      const struct message *message);
void port_connects_watch(const port_connects *connects, struct watch *watch);
void port_connects_step(port_connects *connects, struct link_sockets *sockets,
                        const struct watch *watch);
