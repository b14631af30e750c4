/*
 * Routes a host's own shell tool through sbx-sh. Each settings file gets a folder under
 * $XDG_DATA_HOME/libsandbox/sbx-sh, which no sandbox can write:
 *
 *   bash          a script that names the policy and starts sbx-sh; the host takes it for its shell
 *   policy.json   a policy file
 *   former.json   {"version": 1, "shell": PATH}: the shell that the settings named before, if any
 */
#pragma once

#include "admin/hosts/known_hosts.h"
#include "caller/policy/policy.h"

struct shell_route {
    struct arena *arena;
    const struct mcp_host *host;
    const char *project;      /* Its folder, if the settings are a project's. */
    const char *users_policy; /* A file to use in place of policy.json, or NULL. */
    bool keeps_policy; /* No option is new, so a policy.json that is there stays, with its ports. */
    const char *settings_file;
    const char *folder;
    const char *shell; /* The script in it. */
};

/* `host_file` has the host's servers. This creates nothing. */
int shell_route_locate(struct shell_route *route, const char *host_file, sbx_error **err);
/* Fills the folder. `server` is the path of sbx-mcp, beside which sbx-sh is installed. */
int shell_route_write(const struct shell_route *route, const char *server, const sbx_policy *policy,
                      sbx_error **err);
/* Runs a script through it, in `folder`. */
int shell_route_try(const struct shell_route *route, const char *folder, sbx_error **err);
void shell_route_remove_files(const struct shell_route *route);

/* Notes the shell that `settings` name, for shell_route_remove to put back. */
int shell_route_keep_former(const struct shell_route *route, json_object *settings,
                            sbx_error **err);

/* These change the values of the settings file. */
int shell_route_add(const struct shell_route *route, json_object *settings, struct buf *notes,
                    sbx_error **err);
int shell_route_remove(const struct shell_route *route, json_object *settings, sbx_error **err);
