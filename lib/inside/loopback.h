/* The sandbox's own network: nothing but lo, and the sockets through which the keeper serves it. */
#pragma once

#include "inside/inside.h"

/* Brings lo up, and hands over the resolver's socket and, if hosts are allowed, the relay's. */
int loopback_setup(struct inside *inside, sbx_error **err);
/* A connection to a port of the sandbox, or -1. */
int loopback_connect(uint16_t port);
