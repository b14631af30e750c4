/*
 * The relay: the one process that parses a command's network traffic. It has no privilege.
 *
 * An allowed name resolves to a made-up address. When a command connects, the keeper passes the
 * destination here. The relay judges it, makes the real connection, and copies bytes between that
 * and the stream that the keeper sends next. common/network/relay_protocol.h has the messages.
 */
#pragma once

#include "common/network/relay_protocol.h"

/* The whole life of a relay. */
_Noreturn void relay_main(void);
