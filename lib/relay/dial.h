/* Judges a destination, makes the real connection, and answers the command's connect. */
#pragma once

#include "relay/relay_state.h"

void dial_begin(struct relay *relay, const struct relay_destination *destination);
/* Takes `stream`, the sandbox's side of the connection `id`. It is -1 if none could be made. */
void dial_attach(struct relay *relay, uint64_t id, int stream);
/* Takes a connection of any kind as far as it can go without waiting. */
void dial_advance(struct relay *relay, struct connection *connection);
/* When dial_advance is due even without an event. */
uint64_t dial_next_timer(const struct connection *connection);
/* Resets each connection that the present rules would not have allowed. */
void dial_enforce_rules(struct relay *relay);
