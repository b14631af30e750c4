/*
 * The places in which a host looks for a server. Where two have the same name, a project's part of
 * the user's file comes first, then the project's own file, and last the top of the user's file.
 */
#pragma once

#include "admin/hosts/server_entry.h"

/*
 * `top` holds a file's values. `scope` is NULL for its top, or else the folder of a project that
 * has a part of its own there. These two return NULL if there is no such object.
 */
json_object *scope_part(const struct mcp_host *host, json_object *top, const char *scope);
json_object *scope_servers(const struct mcp_host *host, json_object *top, const char *scope);
/* The nearest project around the current folder whose part has that server, or with NULL any. */
const char *scope_find(struct arena *arena, const struct mcp_host *host, json_object *top,
                       const char *name);
/*
 * Appends a warning if, in the current folder, the host takes an unwrapped server of that name in
 * place of the one in the project's file, or else in place of the one at the top of the user's.
 */
void scope_warn_of_rival(struct arena *arena, const struct mcp_host *host, const char *name,
                         bool in_project_file, struct buf *out);
