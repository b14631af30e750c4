/* Fills in the references that a host would, such as ${workspaceFolder}, as far as they are known.
 */
#pragma once

#include "admin/hosts/known_hosts.h"

#define WORKSPACE_REFERENCE "${workspaceFolder}"

/* The current folder stands for the workspace, and a dummy for what the host would ask its user. */
const char *references_expand(struct arena *arena, const struct mcp_host *host, const char *text);
