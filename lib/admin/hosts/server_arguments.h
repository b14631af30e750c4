/* Builds the arguments with which a host starts sbx-mcp, and the policy that they give. */
#pragma once

#include "caller/policy/policy.h"
#include "common/base/buf.h"

struct server_arguments {
    struct arena *arena;
    sbx_policy *policy;
    strings words;
};

/* Checks and adds the options that the user typed. `typed` ends with NULL, and may be NULL. */
int server_arguments_take(struct server_arguments *arguments, const char *const typed[],
                          sbx_error **err);
/* Adds "--NAME VALUE". */
int server_arguments_add(struct server_arguments *arguments, const char *name, const char *value,
                         sbx_error **err);
/* Appends the workspace, any warnings and the policy, for the user to read. */
int server_arguments_describe(const struct server_arguments *arguments, struct buf *out,
                              sbx_error **err);
