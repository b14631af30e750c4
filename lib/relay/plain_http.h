/* Carries one HTTP request and its reply through a proxy that has refused a tunnel. */
#pragma once

#include "relay/relay_state.h"

/* Whether plain HTTP may still pass, when the proxy has answered CONNECT with `status`. */
bool plain_http_is_worth_trying(const struct target *target, unsigned status);
/* Marks the connection, which must then connect to the proxy anew. */
void plain_http_begin(const struct relay *relay, struct connection *connection, unsigned status);
/* In place of connection_pump. */
void plain_http_pump(struct relay *relay, struct connection *connection);
