/* MCP above the transport. */
#pragma once

#include "incoming.h"
#include "server.h"

/* Answers a message that incoming_parse refused. */
void protocol_refuse(struct peer *peer, const struct incoming *incoming);

/* Parses and handles a message. A NULL `text` stands for one that was too long. */
void protocol_receive(struct mcp_server *server, struct peer *peer, const char *text,
                      size_t length);
/* Handles a message or a batch that the transport has parsed itself. */
void protocol_take(struct mcp_server *server, struct peer *peer, json_object *message);
