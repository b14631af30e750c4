/* Builds the arguments with which a host starts sbx-mcp, and the policy that they give. */
#pragma once

#include "admin/hosts/known_hosts.h"
#include "caller/policy/policy.h"

struct server_arguments {
    struct arena *arena;
    const struct mcp_host *host;
    sbx_policy *policy; /* With the host's references filled in. */
    bool drops_ports;   /* The shell's sandbox takes them, and only one can listen. */
    strings words;      /* With those as they were typed. */
};

/* Checks and adds the options that the user typed. `typed` ends with NULL, and may be NULL. */
int server_arguments_take(struct server_arguments *arguments, const char *const typed[],
                          sbx_error **err);
/* Adds "--NAME VALUE". */
int server_arguments_add(struct server_arguments *arguments, const char *name, const char *value,
                         sbx_error **err);
/* The last value in "FLAG VALUE" or "FLAG=VALUE", or NULL. */
const char *words_flag_value(const strings *words, const char *flag);
/* Appends a line for each option among the words `former` that is gone, or has another value. */
void server_arguments_name_dropped(const struct server_arguments *arguments, const strings *former,
                                   struct buf *out);
/* Appends the workspace, any warnings and the policy, for the user to read. */
int server_arguments_describe(const struct server_arguments *arguments, struct buf *out,
                              sbx_error **err);
