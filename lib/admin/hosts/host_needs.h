/* What a host needs besides a command, and what its user should know. */
#pragma once

#include "admin/hosts/server_arguments.h"
#include "admin/hosts/server_entry.h"

/* Adds the keys without which the host would starve, hide or cut off sbx-mcp. */
int host_needs_add(const struct server_entry *entry, const struct server_arguments *arguments,
                   bool is_wrapped, sbx_error **err);
/* Says what stays outside the sandbox, and which of the host's approvals stand in the way. */
void host_needs_explain(const struct server_entry *entry, json_object *servers, bool is_wrapped,
                        unsigned flags, struct buf *out);
