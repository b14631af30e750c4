/* sbx-run with --name, --detach or --ask. */
#pragma once

#include <sandbox/sandbox.h>

bool is_named_run(const sbx_policy *policy);
/* Returns the exit status. */
int run_named(const sbx_policy *policy, char **argv);
/*
 * Starts the detached sandbox of sbx-sh, unless it exists. It ends with the process whose id is the
 * text `owner`, if that is not 0.
 */
int run_for_shell(sbx_policy *policy, const char *owner);
