/*
 * The bridge's end of a guest's network. To the keeper it looks like a command: its sockets lie on
 * the loopback of the monitor's sandbox, and only the relay leads anywhere from there.
 */
#pragma once

#include "tiers/guest/network/link_sockets.h"

/* MSG_DIAL. The keeper sends it back with `code`, which is 0 if the socket is connected. */
struct dial {
    uint32_t id;
    int code;
    struct endpoint destination;
};

/* A client of a published port, for which the guest has been asked to connect. */
struct awaited_port {
    uint32_t id; /* 0 marks a free slot. */
    uint16_t port;
};

struct bridge_network {
    const struct plan *plan; /* NULL if the guest has no network. */
    struct channel *keeper;
    struct link_sockets sockets;
    int resolver; /* Connected to the relay's. */
    int listener; /* To make pairs of sockets with. */
    VEC(struct awaited_port) awaited;
    uint32_t last_id;
    size_t dials;  /* Those that the keeper has not answered. */
    bool was_full; /* A connection was turned away, and no note says so yet. */
};

/* Does nothing unless the plan has the keeper serve a network. */
int bridge_network_open(struct bridge_network *network, const struct plan *plan, sbx_error **err);
void bridge_network_watch(const struct bridge_network *network, struct watch *watch);
void bridge_network_step(struct bridge_network *network, const struct watch *watch);
/* Acts on a message for which link_is_about_network holds. Fails if it breaks the rules. */
int bridge_network_from_guest(struct bridge_network *network, const struct message *message);
/* MSG_DIAL or MSG_CONNECT. */
int bridge_network_from_keeper(struct bridge_network *network, const struct message *message);
/* Returns true if this is a connect for the relay to judge, and so no violation in itself. */
bool bridge_network_takes_attempt(struct bridge_network *network, const struct violation *attempt);
void bridge_network_close(struct bridge_network *network);
