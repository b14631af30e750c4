/* Turns an agent's recipe into entries of a policy. */
#include "caller/policy/agent.h"

#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/user.h"

static void add_entry(struct arena *arena, entry_list *list, const char *option, const char *value)
{
    *vec_push(arena, list) =
        (struct policy_entry){option_find(option, "", NULL), value, LAYER_AGENT};
}

/* The nearest repository around the current folder, or else that folder. Never the whole home. */
static const char *find_project(struct arena *arena, const char *current)
{
    const char *home = user_home(arena);
    if (home)
        home = path_real_so_far(arena, home);
    if (!current || !may_be_project(current, home))
        return NULL;
    for (const char *folder = current; may_be_project(folder, home);
         folder = path_parent(arena, folder))
        if (file_exists(AT_FDCWD, path_join(arena, folder, ".git")))
            return folder;
    return current;
}

static const char *find_program_folder(struct arena *arena, const struct agent_recipe *recipe)
{
    const char *name = recipe->program.items[0];
    if (*name == '/')
        return is_program(name) ? path_parent(arena, name) : NULL;
    const char *search = text_or(getenv("PATH"), SYSTEM_PATH);
    each (folder, recipe->path)
        search = arena_printf(arena, "%s:%s", search, *folder);
    return program_folder(arena, name, search);
}

int agent_open(struct arena *arena, const char *name, struct agent *agent, sbx_error **err)
{
    static const struct {
        const char *option;
        const char *value;
    } defaults[] = {
        {"preset", "build"}, {"memory", "4g"},     {"pids-limit", "2048"},
        {"tty", "true"},     {"env", "COLORTERM"}, {"env", "NO_COLOR"},
    };
    if (agent_recipe_find(arena, name, &agent->recipe, err) < 0)
        return -1;
    agent->current_folder = path_real(arena, ".");
    agent->project = find_project(arena, agent->current_folder);
    agent->folder = find_program_folder(arena, &agent->recipe);

    for (size_t i = 0; i < COUNT(defaults); i++)
        add_entry(arena, &agent->entries, defaults[i].option, defaults[i].value);
    const char *data = user_folder(arena, USER_DATA);
    if (!data)
        return fail(err, ENOENT, "there is no home to keep the agent's own in (set HOME)");
    add_entry(arena, &agent->entries, "home", arena_printf(arena, "%s/agents/%s", data, name));
    /* The mode is left to the preset, unless the folder's name would be taken for one. */
    if (agent->project) {
        const char *mode = strchr(agent->project, ':') ? ":rw" : "";
        add_entry(arena, &agent->entries, "workspace",
                  arena_printf(arena, "%s%s", agent->project, mode));
    }
    if (agent->folder)
        add_entry(arena, &agent->entries, "toolchain", agent->folder);
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

/* The user's strongest entry for an option whose value starts with `prefix`, or NULL. */
static const struct policy_entry *users_entry(const sbx_policy *policy, const char *option,
                                              const char *prefix)
{
    const struct policy_entry *found = NULL;
    each (entry, policy->entries) {
        if (!equal(entry->option->name, option) || !after(entry->value, prefix))
            continue;
        if (!found || entry->layer >= found->layer)
            found = entry;
    }
    return found;
}

const struct agent *agent_of(const sbx_policy *policy)
{
    const struct policy_entry *entry = users_entry(policy, "agent", "");
    return entry ? entry->agent : NULL;
}

static bool has_host_network(const sbx_policy *policy)
{
    const struct policy_entry *network = users_entry(policy, "network", "");
    return network && equal(network->value, "host");
}

static bool has_other_root(const sbx_policy *policy)
{
    return users_entry(policy, "image", "") || users_entry(policy, "rootfs", "");
}

static bool applies(const sbx_policy *policy, const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    if (equal(name, "allow-host"))
        return !has_host_network(policy);
    if (equal(name, "toolchain"))
        return !has_other_root(policy);
    /* In a pipe, a terminal would mix standard error into the agent's answer. */
    if (equal(name, "tty"))
        return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    return true;
}

const char *agent_value(const sbx_policy *policy, const char *option)
{
    const struct agent *agent = agent_of(policy);
    const char *value = NULL;
    if (!agent)
        return NULL;
    each (entry, agent->entries)
        if (equal(entry->option->name, option) && applies(policy, entry))
            value = entry->value;
    return value;
}

/* What --env gives the variable, or else the caller's own value. NULL if that is empty. */
static const char *variable_value(const sbx_policy *policy, struct arena *arena, const char *name)
{
    if (!name)
        return NULL;
    const char *prefix = arena_printf(arena, "%s=", name);
    const struct policy_entry *given = users_entry(policy, "env", prefix);
    const char *value = given ? after(given->value, prefix) : secure_getenv(name);
    if (!value || !*value)
        return NULL;
    return value;
}

static bool user_gives_secret(const sbx_policy *policy, struct arena *arena, const char *name)
{
    const char *field = arena_printf(arena, "env=%s", name);
    each (entry, policy->entries) {
        if (!equal(entry->option->name, "secret"))
            continue;
        strings fields = strings_split(arena, entry->value, ',');
        if (strings_have(&fields, field))
            return true;
    }
    return false;
}

static bool user_passes(const sbx_policy *policy, const char *name)
{
    each (entry, policy->entries)
        if (equal(entry->option->name, "env") && equal(entry->value, name))
            return true;
    return false;
}

/* Whether the caller has this key, and has not said how it is to get inside. */
static bool key_is_left_to_recipe(const sbx_policy *policy, struct arena *arena, const char *name)
{
    const char *value = secure_getenv(name);
    if (!value || !*value)
        return false;
    if (users_entry(policy, "env", arena_printf(arena, "%s=", name)))
        return false;
    if (has_host_network(policy) && user_passes(policy, name))
        return false;
    return !user_gives_secret(policy, arena, name);
}

static void add_key(const sbx_policy *policy, const struct agent_key *key, struct arena *arena,
                    entry_list *list)
{
    const char *url = variable_value(policy, arena, key->url_variable);
    const char *host = url ? url_host(arena, url) : key->host;
    /* agent_resolve refuses such a URL. */
    if (!host)
        return;
    if (url)
        add_entry(arena, list, "env", key->url_variable);
    if (has_host_network(policy))
        return;
    if (key_is_left_to_recipe(policy, arena, key->variable))
        add_entry(arena, list, "secret",
                  arena_printf(arena, "env=%s,host=%s", key->variable, host));
    else if (url)
        add_entry(arena, list, "allow-host", host);
}

void agent_add_entries(const sbx_policy *policy, struct arena *arena, entry_list *list)
{
    const struct agent *agent = agent_of(policy);
    if (!agent)
        return;
    each (entry, agent->entries)
        if (applies(policy, entry))
            *vec_push(arena, list) = *entry;
    bool is_below_top = agent->project && !equal(agent->project, agent->current_folder);
    if (is_below_top && !users_entry(policy, "workspace", ""))
        add_entry(arena, list, "workdir", agent->current_folder);
    each (key, agent->recipe.keys)
        add_key(policy, key, arena, list);
}

static int check_key(const sbx_policy *policy, const struct agent_key *key, struct arena *arena,
                     sbx_error **err)
{
    const char *url = variable_value(policy, arena, key->url_variable);
    if (url && !url_host(arena, url))
        return fail(err, EINVAL,
                    "%s must be a URL such as https://HOST[:PORT]/PATH, with no login (change or "
                    "unset it)",
                    key->url_variable);
    if (has_host_network(policy) && key_is_left_to_recipe(policy, arena, key->variable))
        return fail(err, EINVAL,
                    "with --network host, the value of %s cannot stay outside (drop --network, or "
                    "let the agent read it with -e %s)",
                    key->variable, key->variable);
    return 0;
}

int agent_resolve(const sbx_policy *policy, struct settings *settings, sbx_error **err)
{
    const struct agent *agent = agent_of(policy);
    struct arena *arena = settings->arena;
    if (!agent)
        return 0;
    const struct agent_recipe *recipe = &agent->recipe;
    if (!settings->workspace)
        return fail(err, EINVAL,
                    "--agent works in the current project, and your home or a folder above it is "
                    "none (change to a project, or give --workspace DIR)");
    each (key, recipe->keys)
        if (check_key(policy, key, arena, err) < 0)
            return -1;
    each (word, recipe->program)
        strings_add(arena, &settings->agent_program, *word);
    if (!agent->folder && !has_other_root(policy))
        settings->agent_advice = arena_copy(arena, text_or(recipe->install, "install it"));
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
