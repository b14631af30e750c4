/* Finds a server among a host's files. See scopes.h. */
#include "admin/hosts/scopes.h"

#include "admin/hosts/host_file.h"
#include "common/base/path.h"

json_object *scope_part(const struct mcp_host *host, json_object *top, const char *scope)
{
    if (!scope)
        return top;
    return json_member(json_member(top, host->projects_key), scope);
}

json_object *scope_servers(const struct mcp_host *host, json_object *top, const char *scope)
{
    return json_member(scope_part(host, top, scope), host->section);
}

const char *scope_find(struct arena *arena, const struct mcp_host *host, json_object *top,
                       const char *name)
{
    if (!host->projects_key)
        return NULL;
    for (const char *folder = text_or(path_real(arena, "."), ""); strlen(folder) > 1;
         folder = path_parent(arena, folder)) {
        json_object *servers = scope_servers(host, top, folder);
        if (!json_object_is_type(servers, json_type_object))
            continue;
        if (!name || json_member(servers, name))
            return folder;
    }
    return NULL;
}

/* If the other file is damaged, there is no warning. */
void scope_warn_of_rival(struct arena *arena, const struct mcp_host *host, const char *name,
                         bool in_project_file, struct buf *out)
{
    cleanup_host_file struct host_file other = {.format = host->format};
    const char *scope = NULL;
    const char *here = path_real(arena, ".");
    if (!here)
        return;
    other.path = known_host_file(arena, host, in_project_file ? NULL : here, NULL);
    if (!other.path || host_file_load(&other, NULL) < 0)
        return;
    if (in_project_file) {
        scope = scope_find(arena, host, other.old, name);
        if (!scope)
            return;
    }
    struct server_entry rival = {arena, host,
                                 json_member(scope_servers(host, other.old, scope), name)};
    if (rival.values && !entry_runs_sbx(&rival))
        buf_printf(
            out,
            "Warning: in this folder, %s takes '%s' from %s instead, and that is not wrapped "
            "(run this again %s --project).\n",
            host->name, name, other.path, in_project_file ? "without" : "with");
}
