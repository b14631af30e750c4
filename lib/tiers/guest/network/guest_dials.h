/* The keeper's part in a guest's network: it treats the bridge's sockets as a command's. */
#pragma once

#include "keeper/keeper.h"

/* Takes the bridge's MSG_DIAL. */
void guest_dial(struct keeper *keeper, struct message *message);
/* Their context is the keeper. */
extern const struct network_hooks guest_network_hooks;
