/* Reads and prints policy files. */
#include "caller/policy/agent.h"
#include "caller/policy/values.h"
#include "common/base/path.h"
#include "common/base/units.h"

enum { POLICY_VERSION = 1 };

static bool is_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

/* JSON may write a number with an exponent, which no option's parser takes. */
static const char *number_as_text(struct arena *arena, json_object *value)
{
    enum { MILLION = 1000000 };
    const char *text = json_object_get_string(value);
    if (!text || !strpbrk(text, "eE"))
        return text;
    double number = json_object_get_double(value);
    bool fits_in_millionths = number >= 1e-6 && number < 1e13;
    if (!fits_in_millionths)
        return text;
    return format_scaled(arena, (uint64_t)(number * MILLION + 0.1), MILLION);
}

/* The value as a flag would give it, or NULL if the option does not take its type. */
static const char *value_as_text(struct arena *arena, const struct option *option,
                                 json_object *value)
{
    if (option->argument && is_number(value))
        return number_as_text(arena, value);
    if (!option->argument && json_object_is_type(value, json_type_boolean))
        return json_object_get_string(value);
    return json_text(value);
}

static const char *expected_type(const struct option *option)
{
    if (!option->argument)
        return "true or false";
    if (option->traits & OPTION_REPEATS)
        return "a list of strings";
    return "one string or number";
}

static int add_value(sbx_policy *policy, const struct option *option, json_object *value,
                     const char *base, sbx_error **err)
{
    struct policy_entry entry = {option, value_as_text(&policy->arena, option, value), LAYER_FILE};
    if (!entry.value)
        return fail(err, EINVAL, "\"%s\" must be %s", option->name, expected_type(option));
    if (policy_check_entry(policy, &entry, base, err) < 0)
        return -1;
    if (policy_attach_agent(policy, &entry, err) < 0)
        return -1;
    return policy_add_entry(policy, &entry, err);
}

static int add_key(sbx_policy *policy, const char *key, json_object *value, const char *base,
                   sbx_error **err)
{
    const struct option *option = option_find(key, "", err);
    if (!option)
        return -1;
    if (equal(key, "policy"))
        return fail(err, EINVAL, "a policy file cannot name another (give --policy twice)");
    if (!(option->traits & OPTION_REPEATS) || !json_object_is_type(value, json_type_array))
        return add_value(policy, option, value, base, err);
    each_json (item, value)
        if (add_value(policy, option, item, base, err) < 0)
            return -1;
    return 0;
}

static int add_keys(sbx_policy *policy, json_object *root, const char *base, sbx_error **err)
{
    if (json_check_version(root, POLICY_VERSION, err) < 0)
        return -1;
    json_object_object_foreach (root, key, value) {
        if (equal(key, "version"))
            continue;
        if (add_key(policy, key, value, base, err) < 0)
            return -1;
    }
    return 0;
}

/* They pass through the policy's own list, to be checked like a file's. */
static int add_recipes_options(sbx_policy *policy, struct agent *agent, sbx_error **err)
{
    const struct agent_recipe *recipe = &agent->recipe;
    struct arena *arena = &policy->arena;
    cleanup_json json_object *root = json_parse(recipe->options, err);
    if (!root)
        return -1;
    const char *base = path_parent(arena, text_or(recipe->file, "/"));
    json_object_object_foreach (root, name, value)
        if (add_key(policy, name, value, base, err) < 0)
            return -1;
    each (key, recipe->keys) {
        const char *secret = arena_printf(arena, "env=%s,host=%s", key->variable, key->host);
        struct policy_entry trial = {option_find("secret", "", NULL), secret, LAYER_AGENT};
        if (policy_check_entry(policy, &trial, base, err) < 0)
            return -1;
    }
    return 0;
}

int policy_attach_agent(sbx_policy *policy, struct policy_entry *entry, sbx_error **err)
{
    if (!equal(entry->option->name, "agent"))
        return 0;
    struct agent *agent = arena_alloc(&policy->arena, sizeof *agent);
    if (!agent)
        return fail_memory(err);
    if (agent_open(&policy->arena, entry->value, agent, err) < 0)
        return -1;
    size_t before = policy->entries.count;
    int result = add_recipes_options(policy, agent, err);
    for (size_t i = before; i < policy->entries.count; i++) {
        policy->entries.items[i].layer = LAYER_AGENT;
        *vec_push(&policy->arena, &agent->entries) = policy->entries.items[i];
    }
    policy->entries.count = before;
    if (result < 0)
        return fail_context(err, "%s: the recipe '%s'", text_or(agent->recipe.file, "--agent"),
                            entry->value);
    entry->agent = agent;
    return 0;
}

/* Paths are relative to the file's folder. A stream such as /dev/stdin has none, and gives NULL. */
static const char *folder_of_file(struct arena *arena, const char *path)
{
    bool is_stream = after(path, "/dev/fd/") || equal(path, "/dev/stdin") || after(path, "/proc/");
    if (is_stream)
        return NULL;
    return path_parent(arena, path);
}

int policy_load(sbx_policy *policy, const char *path, sbx_error **err)
{
    size_t before = policy->entries.count;
    cleanup_json json_object *root = json_load(path, err);
    if (!root)
        return -1;
    if (add_keys(policy, root, folder_of_file(&policy->arena, path), err) == 0)
        return 0;
    /* A file with an error adds nothing. */
    policy->entries.count = before;
    return fail_context(err, "%s", path);
}

/* The length of a value's key. A later value of the same option with the same key replaces it. */
static size_t key_length(const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    if (!(entry->option->traits & OPTION_REPEATS))
        return 0;
    if (equal(name, "tmpfs"))
        return strcspn(entry->value, ":");
    if (index_of(WORDS("env", "ulimit", "security-opt"), name) >= 0)
        return strcspn(entry->value, "=");
    return strlen(entry->value);
}

static bool same_key(const struct policy_entry *a, const struct policy_entry *b)
{
    if (a->option != b->option)
        return false;
    size_t length = key_length(a);
    return key_length(b) == length && strncmp(a->value, b->value, length) == 0;
}

static bool is_replaced(const struct policy_entry *entry, const entry_list *entries)
{
    const struct policy_entry *end = entries->items + entries->count;
    for (const struct policy_entry *later = entry + 1; later < end; later++)
        if (same_key(entry, later))
            return true;
    return false;
}

struct policy_printer {
    struct arena *arena;
    const sbx_policy *policy;
    entry_list entries; /* Those in force. */
    bool shows_values;  /* Of variables. */
};

/* The default mode depends on the preset, so the printed policy spells it out. */
static const char *workspace_with_mode(const struct policy_printer *printer, const char *value)
{
    size_t path_length;
    if (workspace_mode_of(value, &path_length) != WORKSPACE_UNSAID)
        return value;
    if (equal(sbx_policy_get(printer->policy, "preset"), "strict"))
        return arena_printf(printer->arena, "%s:ro", value);
    return arena_printf(printer->arena, "%s:rw", value);
}

static json_object *value_as_json(const struct policy_printer *printer,
                                  const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    const char *text = entry->value;
    if (!entry->option->argument)
        return json_object_new_boolean(equal(text, "true"));
    if (equal(name, "env") && !printer->shows_values)
        text = arena_slice(printer->arena, text, strcspn(text, "="));
    if (equal(name, "workspace"))
        text = workspace_with_mode(printer, text);
    return json_new_text(text);
}

static void put_option(const struct policy_printer *printer, const struct option *option,
                       json_object *root)
{
    json_object *list = NULL;
    each (entry, printer->entries) {
        if (entry->option != option || is_replaced(entry, &printer->entries))
            continue;
        if (!list && (option->traits & OPTION_REPEATS))
            list = json_put(root, option->name, json_object_new_array());
        if (list)
            json_put(list, NULL, value_as_json(printer, entry));
        else
            json_put(root, option->name, value_as_json(printer, entry));
    }
}

json_object *policy_as_json(const sbx_policy *policy, bool values)
{
    cleanup_arena struct arena arena = {0};
    const struct policy_printer printer = {&arena, policy, policy_in_force(policy, &arena), values};
    json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(POLICY_VERSION));
    for (size_t i = 0; i < option_count; i++) {
        /* The entries of a policy file are printed in place of its name. */
        if ((options[i].traits & OPTION_NO_EFFECT) || equal(options[i].name, "policy"))
            continue;
        put_option(&printer, &options[i], root);
    }
    if (arena.failed)
        json_release(&root);
    return root;
}

char *sbx_policy_to_json(const sbx_policy *policy)
{
    cleanup_json json_object *root = policy_as_json(policy, true);
    return json_print(root, true);
}
