/* Starts an entry as its host would, and talks to it. */
#pragma once

#include "admin/hosts/server_entry.h"

enum handshake_depth {
    HANDSHAKE_LIST, /* Up to the list of tools. */
    HANDSHAKE_RUN   /* And one call that starts a sandbox, which only sbx-mcp itself can take. */
};

/* Returns the number of tools. An error ends with the server's last lines, quoted. */
int handshake_try(const struct server_entry *entry, enum handshake_depth depth, sbx_error **err);
