/* The relay's connections: their list, their counts, and the copying of their bytes. */
#pragma once

#include "relay/relay_state.h"

#define each_connection(item, relay)                                                               \
    for (struct connection *item = (relay)->connections; item; item = item->next)

enum progress { PROGRESS_WAITS, PROGRESS_MADE, PROGRESS_FAILED };

/* NULL if there are too many. */
struct connection *connection_new(struct relay *relay);
/* Has the connection woken when `socket` is ready. */
int connection_watch(struct relay *relay, struct connection *connection, int socket);
/* Copies what can be copied. */
void connection_pump(struct relay *relay, struct connection *connection);
/* Judges the command's first bytes. Returns whether they may pass; it may have reset the
 * connection. */
bool connection_inspect(struct connection *connection, const uint8_t *data, size_t size,
                        bool ended);
/* After its last step: resets it, closes it, or has it woken again if it could go on. */
void connection_end_turn(const struct relay *relay, struct connection *connection,
                         enum progress progress, bool is_over);
/* Closes it in order. */
void connection_close(struct connection *connection);
/* Closes it so that both peers see a reset. */
void connection_reset(struct connection *connection);
/* Moves its counts into the relay's traffic. */
void connection_count(struct relay *relay, struct connection *connection);
/* Whether the sandbox may have sent bytes that have not left yet. */
bool connection_is_sending(const struct connection *connection);
/*
 * Counts and frees the closed ones, each after `release`. No epoll event that names one may be in
 * hand.
 */
void connections_sweep(struct relay *relay, void (*release)(struct connection *connection));
