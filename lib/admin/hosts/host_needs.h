/* What a host needs besides a command, and what its user should know. */
#pragma once

#include "admin/hosts/server_arguments.h"
#include "admin/hosts/server_entry.h"

/* Adds the keys without which the host would starve, hide or cut off sbx-mcp. */
int host_needs_add(const struct server_entry *entry, const struct server_arguments *arguments,
                   bool is_wrapped, sbx_error **err);
/* Says what stays outside the sandbox. `servers` are all those of the entry's file. */
void host_needs_list_outside(const struct server_entry *entry, json_object *servers,
                             bool shell_is_inside, struct buf *out);
/* Adds more servers to that list. */
void host_needs_list_servers(const struct server_entry *own, json_object *servers, struct buf *out);
/* Says which of the host's approvals stand between it and sbx-mcp. */
void host_needs_name_approvals(const struct mcp_host *host, bool for_project, struct buf *out);
