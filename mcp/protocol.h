/* For a transport that parses messages itself. */
#pragma once

#include "incoming.h"
#include "server.h"

/* Answers a message that incoming_parse refused. */
void protocol_refuse(struct peer *peer, const struct incoming *incoming);
