/*
 * A client is whoever owns sessions, jobs and kept output: the one on stdio, or over HTTP the
 * tokens of one name. Each has an equal share of what the server has.
 */
#pragma once

#include "server.h"

enum { CLIENT_NAME_MAX = 40 };

/* The first client has the server's own pool. `name` is NULL on stdio. */
struct client *client_add(struct mcp_server *server, const char *name);
struct client *client_find(const struct mcp_server *server, const char *name);
/*
 * Lets it in, if it was not. `ports` are its own values of --publish, with spaces between them.
 * Returns NULL, or what is wrong, to free.
 */
char *client_admit(struct mcp_server *server, struct client *client, const char *ports);
/* They refuse clients, and are free for another, until it is admitted again. */
void client_close_ports(const struct mcp_server *server, const struct client *client);
/* Gives back its pool and its kept output. Nothing of it may be at work any more. */
void client_release(struct mcp_server *server, struct client *client);
void clients_free(struct mcp_server *server);
/* One client's part of `total`. It is at least 1, so many clients can exceed the total. */
uint64_t client_share(const struct mcp_server *server, uint64_t total);
