/*
 * The first client has the server's own pool, and so the folder of --changes DIR and the ports of
 * --publish. So that it is the same one after a restart, its name is kept in DIR.client:
 *
 *     {"version": 1, "client": NAME, "only_token": BOOLEAN}
 *
 * "only_token" says that the token file held one token, without a name. Such a token can be
 * replaced by another like it, as in version 0.1.0, which had no clients.
 */
#pragma once

#include "tokens.h"

/* Each returns NULL, or a text to free. */

/* Adds it to a server that has no client yet. There must be a token, but maybe none of its. */
char *first_client_add(struct mcp_server *server, const struct token *tokens);
/* Brings the record up to date. */
char *first_client_record(const struct mcp_server *server, const struct token *tokens);
/* What nobody can use, because the first client has no token. */
char *first_client_warning(const struct mcp_server *server);
