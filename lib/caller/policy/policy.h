/* A policy: what the user asked for, as text that has been checked. */
#pragma once

#include "caller/policy/options.h"
#include "common/base/json.h"

#include <sandbox/sandbox.h>

/* Where an entry comes from. A later layer outranks an earlier one. */
enum policy_layer { LAYER_PRESET, LAYER_AGENT, LAYER_FILE, LAYER_FLAG };

struct policy_entry {
    const struct option *option;
    const char *value;
    enum policy_layer layer;
    const struct agent *agent; /* For an entry of --agent: what its recipe says. */
};

typedef VEC(struct policy_entry) entry_list;

struct sbx_policy {
    struct arena arena;
    entry_list entries; /* From files and flags, in the order given. */
};

/*
 * Checks the entry's value, and replaces it with a copy that the policy owns. A relative path is
 * made absolute: it starts at `base`, or at the current directory if that is NULL. A volume's name
 * becomes its folder, and an entry of --mount becomes one of --volume or --tmpfs.
 */
int policy_check_entry(sbx_policy *policy, struct policy_entry *entry, const char *base,
                       sbx_error **err);
sbx_policy *policy_copy(const sbx_policy *policy, sbx_error **err);
/* Appends an entry that has been checked. */
int policy_add_entry(sbx_policy *policy, const struct policy_entry *entry, sbx_error **err);
/* Adds the options of a policy file. */
int policy_load(sbx_policy *policy, const char *path, sbx_error **err);

/* Reads the recipe that an entry of --agent names. It leaves any other entry as it is. */
int policy_attach_agent(sbx_policy *policy, struct policy_entry *entry, sbx_error **err);

/* The defaults, the preset, the agent's, the files' entries and the flags, in that order. */
entry_list policy_in_force(const sbx_policy *policy, struct arena *arena);

/* Whether the user set this option to something other than what the preset gives. */
bool policy_departs(const sbx_policy *policy, const char *option);
/* Fills *settings, which then depends on `arena` alone, and checks how the options combine. */
int policy_resolve(const sbx_policy *policy, struct arena *arena, struct settings *settings,
                   sbx_error **err);
/* The policy as a file holds it; without `values`, variables appear by name only. */
json_object *policy_as_json(const sbx_policy *policy, bool values);
