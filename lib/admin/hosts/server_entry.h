/* Reads and changes one server's entry, in whichever shape its host wants. */
#pragma once

#include "admin/hosts/known_hosts.h"

struct server_entry {
    struct arena *arena;
    const struct mcp_host *host;
    json_object *values; /* NULL if there is no such server. */
};

/* The program and its arguments, as they are written. None if it is no stdio server. */
strings entry_command(const struct server_entry *entry);
void entry_set_command(const struct server_entry *entry, const strings *words);
/* Whether it starts sbx-mcp: to serve commands, or around another server. */
bool entry_runs_sbx(const struct server_entry *entry);

/* The names that it sets, and those that it has the host pass on. */
strings entry_variable_names(const struct server_entry *entry);
/* The value that it sets, as it is written, or NULL. */
const char *entry_variable(const struct server_entry *entry, const char *name);
void entry_set_variable(const struct server_entry *entry, const char *name, const char *value);
/* Makes the host pass one of its own variables on, if it would not do so anyway. */
void entry_pass_variable(const struct server_entry *entry, const char *name);

/* As the host would start it from here: NAME=VALUE, the words, and the folder. */
strings entry_environment(const struct server_entry *entry);
strings entry_expanded_command(const struct server_entry *entry);
const char *entry_folder(const struct server_entry *entry);

/* The member that is an object, which is added if it is absent. NULL if it is something else. */
json_object *object_member(json_object *parent, const char *key);
