/* One run of `sbx-ctl setup`, and the entry that it makes in the host's file. */
#pragma once

#include "admin/hosts/host_file.h"
#include "admin/hosts/server_arguments.h"
#include "admin/hosts/server_entry.h"
#include "admin/hosts/shell_route.h"

struct registration {
    /* What was asked for. */
    const struct mcp_host *host;
    const char *program;
    const char *const *typed;
    const char *wrapped; /* The name of another server, or NULL. */
    unsigned flags;

    struct arena arena;
    const char *project; /* The current folder, if the file is a project's. */
    const char *scope;   /* The project whose own part of the user's file has the entry, or NULL. */
    const char *name;    /* Of the entry. */
    const char *folder;  /* Of a wrapped server's record and home. */
    struct host_file file;
    struct server_entry entry;
    json_object *unwrapped; /* A copy of the server's own entry. */
    strings former_options; /* Those of sbx-mcp's entry, as it was. */
    struct server_arguments arguments;
    struct shell_route route;
    struct buf notes;
    struct buf summary;
};

/* Makes sbx-mcp's own entry, or the wrapped one, in memory. */
int registration_make_entry(struct registration *registration, sbx_error **err);
bool registration_has_route(const struct registration *registration);
/* A shell that an earlier run has routed gets the new options too, so that there is one policy. */
bool registration_routes_shell(const struct registration *registration);
/* Leaves the entry as it was before any wrapping. */
int registration_find_server(struct registration *registration, sbx_error **err);
