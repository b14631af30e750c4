/* The host's sockets that -p leads into the sandbox. */
#pragma once

#include "keeper/network/network_state.h"

void published_watch(const struct network *network, struct watch *watch);
/* Asks init for a connection inside, for each port at which a client waits. */
void published_step(struct network *network, const struct watch *watch);
/* Takes init's answer. Returns the client to join to the connection inside, or -1. */
int published_accept(struct network *network, uint16_t port, bool reached_inside);
void published_close(struct network *network);
