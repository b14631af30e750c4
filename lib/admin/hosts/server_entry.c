/* The shapes that hosts give a server's entry. */
#include "admin/hosts/server_entry.h"

#include "admin/hosts/references.h"
#include "common/base/path.h"
#include "common/plan/environment.h"

json_object *object_member(json_object *parent, const char *key)
{
    if (!json_object_is_type(parent, json_type_object))
        return NULL;
    json_object *member = json_member(parent, key);
    if (!member)
        return json_put(parent, key, json_object_new_object());
    return json_object_is_type(member, json_type_object) ? member : NULL;
}

strings entry_command(const struct server_entry *entry)
{
    const char *list = "command";
    strings words = {0};
    if (!entry->host->command_is_list) {
        const char *first = json_text(json_member(entry->values, "command"));
        if (!first)
            return words;
        strings_add(entry->arena, &words, first);
        list = "args";
    }
    if (json_strings(entry->arena, entry->values, list, &words, NULL) < 0)
        return (strings){0};
    return words;
}

void entry_set_command(const struct server_entry *entry, const strings *words)
{
    if (entry->host->command_is_list || !words->count) {
        json_put(entry->values, "command", json_new_strings(words));
        return;
    }
    strings arguments = {words->items + 1, words->count - 1};
    json_put(entry->values, "command", json_new_text(words->items[0]));
    json_put(entry->values, "args", json_new_strings(&arguments));
}

bool entry_runs_sbx(const struct server_entry *entry)
{
    strings words = entry_command(entry);
    return words.count && equal(path_name(words.items[0]), "sbx-mcp");
}

/* Each is a name, or a table with one. */
static strings passed_names(const struct server_entry *entry)
{
    strings names = {0};
    if (entry->host->inheritance != INHERITS_LISTED)
        return names;
    json_object *list = json_member(entry->values, "env_vars");
    each_json (item, list) {
        const char *name = text_or(json_text(item), json_text(json_member(item, "name")));
        if (name)
            strings_add_once(entry->arena, &names, name);
    }
    return names;
}

strings entry_variable_names(const struct server_entry *entry)
{
    strings names = passed_names(entry);
    json_object *variables = json_member(entry->values, entry->host->variables_key);
    if (!json_object_is_type(variables, json_type_object))
        return names;
    json_object_object_foreach (variables, name, value)
        if (value)
            strings_add_once(entry->arena, &names, name);
    return names;
}

const char *entry_variable(const struct server_entry *entry, const char *name)
{
    json_object *variables = json_member(entry->values, entry->host->variables_key);
    return json_object_get_string(json_member(variables, name));
}

void entry_set_variable(const struct server_entry *entry, const char *name, const char *value)
{
    json_object *variables = object_member(entry->values, entry->host->variables_key);
    if (variables)
        json_put(variables, name, json_new_text(value));
}

void entry_pass_variable(const struct server_entry *entry, const char *name)
{
    strings names = entry_variable_names(entry);
    if (strings_have(&names, name))
        return;
    if (entry->host->inheritance == INHERITS_HARMLESS)
        entry_set_variable(entry, name, arena_printf(entry->arena, "$%s", name));
    if (entry->host->inheritance != INHERITS_LISTED)
        return;
    json_object *list = json_member(entry->values, "env_vars");
    if (!list)
        list = json_put(entry->values, "env_vars", json_object_new_array());
    if (json_object_is_type(list, json_type_array))
        json_put(list, NULL, json_new_text(name));
}

strings entry_environment(const struct server_entry *entry)
{
    struct arena *arena = entry->arena;
    enum inheritance inheritance = entry->host->inheritance;
    strings environment = {0};
    for (const char *const *name = WORDS("HOME", "PATH", "USER", "LANG"); *name; name++)
        environment_add(arena, &environment, *name);
    if (inheritance == INHERITS_ALL || inheritance == INHERITS_HARMLESS)
        for (char **variable = environ; variable && *variable; variable++)
            environment_add(arena, &environment, *variable);
    strings names = entry_variable_names(entry);
    each (name, names) {
        const char *value = entry_variable(entry, *name);
        const char *assignment = *name;
        if (value)
            assignment =
                arena_printf(arena, "%s=%s", *name, references_expand(arena, entry->host, value));
        environment_add(arena, &environment, assignment);
    }
    environment_drop_repeats(arena, &environment);
    return environment;
}

strings entry_expanded_command(const struct server_entry *entry)
{
    strings words = entry_command(entry);
    each (word, words)
        *word = references_expand(entry->arena, entry->host, *word);
    return words;
}

const char *entry_folder(const struct server_entry *entry)
{
    const char *current = text_or(path_real(entry->arena, "."), "/");
    const char *folder = json_text(json_member(entry->values, "cwd"));
    if (!folder)
        return current;
    return path_clean(entry->arena, current, references_expand(entry->arena, entry->host, folder));
}
