/*
 * The relay's part for hosts that have a secret or a rule on requests. It ends the command's TLS,
 * judges each request, puts secrets in, and takes them out of the response. The code is in
 * intercept/.
 */
#pragma once

#include "relay/relay_state.h"

/* Must come before the relay gives up its right to open files. */
int interceptor_load_libraries(void);
/* Makes the authority, and writes struct trust_files to `trust_file`. */
int interceptor_start(struct relay *relay, int trust_file);
/* In place of connection_pump. */
void interceptor_pump(struct relay *relay, struct connection *connection);
/* Frees what a closed connection has of it. */
void interceptor_release(struct connection *connection);
