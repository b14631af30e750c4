/* The guest server's end of the network: it catches lookups and connections, and judges none. */
#pragma once

#include "tiers/guest/server/port_connects.h"

enum { ASKERS_MAX = 1024 };

/* Who sent a query. On the link, the query's id is its number among them. */
struct asker {
    struct sockaddr_in address;
    uint16_t own_id, link_id;
};

struct server_network {
    struct link_sockets sockets;
    port_connects connects;
    host_rules rules;
    int resolver; /* -1 if the guest has no network. */
    VEC(int) listeners;
    uint32_t last_id;
    uint16_t last_query;
    struct asker askers[ASKERS_MAX];
};

/* Takes the rules and the published ports out of the plan, since its keeper is not to serve them.
 */
int server_network_open(struct server_network *network, struct plan *plan, sbx_error **err);
void server_network_watch(const struct server_network *network, struct watch *watch);
void server_network_step(struct server_network *network, const struct watch *watch);
/* Tells the host of the lookups and connections that wait, ahead of a command's result. */
void server_network_catch_up(struct server_network *network);
/* Acts on a message for which link_is_about_network holds. */
int server_network_receive(struct server_network *network, const struct message *message);
