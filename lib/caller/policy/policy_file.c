/* Reads and prints policy files. */
#include "caller/policy/policy.h"
#include "caller/policy/values.h"
#include "common/base/path.h"
#include "common/base/units.h"

enum { POLICY_VERSION = 1 };

static int add_value(sbx_policy *policy, const struct option *option, json_object *value,
                     const char *base, sbx_error **err)
{
    const char *text = json_text(value);
    bool number =
        json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    if (option->argument ? number : json_object_is_type(value, json_type_boolean))
        text = json_object_get_string(value);
    if (number && text && strpbrk(text, "eE") && json_object_get_double(value) >= 1e-6 &&
        json_object_get_double(value) < 1e13)
        text = format_scaled(&policy->arena, (uint64_t)(json_object_get_double(value) * 1e6 + 0.1),
                             1000000);
    if (!text)
        return fail(err, EINVAL, "\"%s\" must be %s", option->name,
                    !option->argument                 ? "true or false"
                    : option->traits & OPTION_REPEATS ? "a list of strings"
                                                      : "one string or number");
    struct policy_entry entry = {option, text, LAYER_FILE};
    if (policy_check_entry(policy, &entry, base, err) < 0)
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
    json_object_object_foreach (root, key, value)
        if (!equal(key, "version") && add_key(policy, key, value, base, err) < 0)
            return -1;
    return 0;
}

int policy_load(sbx_policy *policy, const char *path, sbx_error **err)
{
    size_t before = policy->entries.count;
    cleanup_json json_object *root = json_load(path, err);
    if (!root)
        return -1;
    /* Paths are relative to the file, unless it is a stream such as /dev/stdin. */
    bool stream = after(path, "/dev/fd/") || equal(path, "/dev/stdin") || after(path, "/proc/");
    if (add_keys(policy, root, stream ? NULL : path_parent(&policy->arena, path), err) == 0)
        return 0;
    policy->entries.count = before;
    return fail_context(err, "%s", path);
}

/* The part of a value that a later value of the same option replaces. */
static size_t subject_length(const struct policy_entry *entry)
{
    const char *name = entry->option->name;
    if (!(entry->option->traits & OPTION_REPEATS))
        return 0;
    if (equal(name, "tmpfs"))
        return strcspn(entry->value, ":");
    bool named = index_of(WORDS("env", "ulimit", "security-opt"), name) >= 0;
    return named ? strcspn(entry->value, "=") : strlen(entry->value);
}

static bool replaced(const struct policy_entry *entry, const entry_list *entries)
{
    size_t length = subject_length(entry);
    for (const struct policy_entry *later = entry + 1; later < entries->items + entries->count;
         later++)
        if (later->option == entry->option && subject_length(later) == length &&
            strncmp(later->value, entry->value, length) == 0)
            return true;
    return false;
}

static json_object *value_as_json(struct arena *arena, const sbx_policy *policy,
                                  const struct policy_entry *entry, bool values)
{
    const char *name = entry->option->name, *text = entry->value;
    size_t length;
    if (!entry->option->argument)
        return json_object_new_boolean(equal(text, "true"));
    if (equal(name, "env") && !values)
        text = arena_slice(arena, text, strcspn(text, "="));
    if (equal(name, "workspace") && workspace_mode_of(text, &length) == WORKSPACE_UNSAID)
        text = arena_printf(arena, "%s:%s", text,
                            equal(sbx_policy_get(policy, "preset"), "strict") ? "ro" : "rw");
    return json_new_text(text);
}

json_object *policy_as_json(const sbx_policy *policy, bool values)
{
    cleanup_arena struct arena arena = {0};
    entry_list entries = policy_in_force(policy, &arena);
    json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(POLICY_VERSION));
    for (const struct option *option = options; option < options + option_count; option++) {
        json_object *list = NULL;
        if ((option->traits & OPTION_NO_EFFECT) || equal(option->name, "policy"))
            continue;
        each (entry, entries) {
            if (entry->option != option || replaced(entry, &entries))
                continue;
            if (!list && (option->traits & OPTION_REPEATS))
                list = json_put(root, option->name, json_object_new_array());
            json_put(list ? list : root, list ? NULL : option->name,
                     value_as_json(&arena, policy, entry, values));
        }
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
