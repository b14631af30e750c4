/*
 * What --agent adds to a policy. Its entries rank between the preset's and the user's, and some
 * depend on the user's, so they are worked out whenever the policy is read.
 */
#pragma once

#include "caller/policy/agent_recipes.h"
#include "caller/policy/policy.h"

struct agent {
    struct agent_recipe recipe;
    entry_list entries;  /* sbx's for every agent, then the recipe's. All have been checked. */
    const char *project; /* The default workspace, or NULL if the current folder is in none. */
    const char *current_folder;
    const char *folder; /* Where the program is installed, or NULL. */
};

/* Finds the recipe and the program, and fills in sbx's own entries. */
int agent_open(struct arena *arena, const char *name, struct agent *agent, sbx_error **err);
/* The agent in force, or NULL. */
const struct agent *agent_of(const sbx_policy *policy);
/* The value that the agent gives an option which the user has not set, or NULL. */
const char *agent_value(const sbx_policy *policy, const char *option);
/* Appends the agent's entries that the user's leave in force, and those for its keys. */
void agent_add_entries(const sbx_policy *policy, struct arena *arena, entry_list *list);
/* Checks how the agent and the user's options combine, and notes its program in the settings. */
int agent_resolve(const sbx_policy *policy, struct settings *settings, sbx_error **err);
