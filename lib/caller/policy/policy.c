/* Holds a policy's entries in layers, and resolves them to settings. */
#include "caller/policy/policy.h"

#include "caller/plan/tier.h"
#include "caller/policy/agent.h"
#include "caller/policy/docker_mounts.h"
#include "caller/policy/network_values.h"
#include "caller/policy/values.h"
#include "common/base/path.h"
#include "common/base/user.h"

/*
 * The rows with a NULL preset are the default sandbox. A later row outranks an earlier one.
 * The row with no value takes it from the tier, if that has one.
 */
static const struct {
    const char *preset;
    const char *option;
    const char *value;
} presets[] = {
    {NULL, "runtime", "native"},
    {NULL, "memory", "512m"},
    {NULL, "cpus", "0.5"},
    {NULL, "pids-limit", "64"},
    {NULL, "tmpfs", "/tmp:rw,noexec,nosuid,size=64m"},
    {NULL, "network", "none"},
    {NULL, "security-opt", "seccomp=default"},
    {NULL, "on-violation", "report"},
    {NULL, "memory", NULL},
    {"build", "memory", "2g"},
    {"build", "cpus", "all"},
    {"build", "pids-limit", "1024"},
    {"build", "tmpfs", "/tmp:rw,exec,nosuid,size=1g"},
    {"build", "toolchain", "auto"},
    {"strict", "security-opt", "seccomp=strict"},
    {"strict", "on-violation", "error"},
    {"strict", "protected", "read-only"},
};

sbx_policy *sbx_policy_new(void)
{
    return calloc(1, sizeof(sbx_policy));
}

void sbx_policy_free(sbx_policy *policy)
{
    if (policy)
        arena_free(&policy->arena);
    free(policy);
}

/* What follows a first component that is exactly `name`, or NULL. A colon ends a path too. */
static const char *after_component(const char *value, const char *name)
{
    const char *rest = after(value, name);
    if (!rest || strcspn(rest, "/:") > 0)
        return NULL;
    return rest;
}

/* The folder at which a relative value starts, or NULL. */
static const char *starting_folder(struct arena *arena, const char *base, const char *value)
{
    char current[PATH_MAX];
    /* MCP hosts start a server without a shell, so "~" is expanded here. */
    if (after_component(value, "~"))
        return user_home(arena);
    if (base)
        return base;
    return arena_copy(arena, getcwd(current, sizeof current));
}

/* NULL with errno on failure. */
static const char *make_absolute(struct arena *arena, const char *base, const char *value)
{
    if (*value == '/')
        return value;
    const char *folder = starting_folder(arena, base, value);
    if (!folder) {
        errno = ENOENT;
        return NULL;
    }
    const char *rest = text_or(after_component(value, "~"), after_component(value, "."));
    if (!rest)
        return path_join(arena, folder, value);
    if (equal(folder, "/") && *rest == '/')
        return rest;
    return arena_printf(arena, "%s%s", folder, rest);
}

/* The file in "--security-opt seccomp=FILE", or NULL. */
static const char *profile_file(const struct policy_entry *entry)
{
    if (!equal(entry->option->name, "security-opt"))
        return NULL;
    const char *profile = text_or(after(entry->value, "seccomp="), "");
    if (index_of(WORDS("", "default", "strict", "unconfined"), profile) >= 0)
        return NULL;
    return profile;
}

static bool starts_with_host_path(const struct policy_entry *entry)
{
    /* These two take patterns, and a relative one is matched within the workspace. */
    if (index_of(WORDS("hide", "unprotect"), entry->option->name) >= 0)
        return after(entry->value, "~/") != NULL;
    return entry->option->traits & OPTION_PATH;
}

/* The name in "--volume NAME:DST", or NULL. A name that exists as a relative path is that path. */
static const char *volume_name(struct arena *arena, const struct policy_entry *entry,
                               const char *base)
{
    const char *end = volume_source_end(entry->value);
    if (!equal(entry->option->name, "volume") || !end)
        return NULL;
    const char *source = arena_slice(arena, entry->value, (size_t)(end - entry->value));
    if (!is_volume_name(source))
        return NULL;
    struct stat status;
    if (lstat(path_join(arena, text_or(base, "."), source), &status) == 0)
        return NULL;
    /* If that cannot be told, the mount of the path fails and says why. */
    if (errno != ENOENT)
        return NULL;
    return source;
}

static const char *with_volume_folder(struct arena *arena, const char *name, const char *value)
{
    const char *folder = volume_folder(arena, name);
    if (!folder) {
        errno = ENOENT;
        return NULL;
    }
    return arena_printf(arena, "%s%s", folder, after(value, name));
}

static const char *with_absolute_secret_file(struct arena *arena, const char *value,
                                             const char *base)
{
    const char *start = secret_file_start(value);
    if (!start)
        return value;
    size_t length = strcspn(start, ",");
    const char *path = make_absolute(arena, base, arena_slice(arena, start, length));
    if (!path)
        return NULL;
    return arena_printf(arena, "%.*s%s%s", (int)(start - value), value, path, start + length);
}

static const char *with_absolute_path(struct arena *arena, const struct policy_entry *entry,
                                      const char *base)
{
    if (equal(entry->option->name, "secret"))
        return with_absolute_secret_file(arena, entry->value, base);
    const char *name = volume_name(arena, entry, base);
    if (name)
        return with_volume_folder(arena, name, entry->value);
    if (starts_with_host_path(entry))
        return make_absolute(arena, base, entry->value);
    const char *profile = profile_file(entry);
    if (!profile)
        return entry->value;
    const char *path = make_absolute(arena, base, profile);
    if (!path)
        return NULL;
    return arena_printf(arena, "seccomp=%s", path);
}

static bool is_empty(const struct option *option, const char *as_typed)
{
    /* An empty variable in "$DIR:ro" must not come to mean the current directory. */
    if (option->traits & OPTION_PATH)
        return strcspn(as_typed, ":") == 0;
    return *as_typed == '\0';
}

static int check_value(const struct policy_entry *entry, const char *as_typed, sbx_error **err)
{
    cleanup_arena struct arena scratch = {0};
    struct settings trial = {.arena = &scratch};
    if (is_empty(entry->option, as_typed))
        return fail(err, EINVAL, "the value is empty");
    int result = entry->option->parse(&trial, entry->option, entry->value, err);
    if (scratch.failed)
        return fail_memory(err);
    return result;
}

/* How much of a bad value an error repeats. A variable's value may be a secret. */
static int shown_length(const struct option *option, const char *as_typed)
{
    if (equal(option->name, "env"))
        return (int)strcspn(as_typed, "=");
    /* Somebody may have written the token in place of its name. */
    if (equal(option->name, "secret") && after(as_typed, "env="))
        return (int)(strlen("env=") +
                     strspn(after(as_typed, "env="), "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"));
    if (equal(option->name, "secret"))
        return 0;
    /* A login in a URL ends with "@". */
    if (after(option->name, "allow-") && *as_typed != '@' && strchr(as_typed, '@'))
        return (int)strcspn(as_typed, ":@");
    return (int)strnlen(as_typed, 200);
}

/* With one stored form, mounts keep their order, and a tier refuses both spellings or neither. */
static int replace_mount(struct arena *arena, struct policy_entry *entry, sbx_error **err)
{
    struct plain_mount plain;
    if (mount_translate(arena, entry->value, &plain, err) < 0)
        return -1;
    if (arena->failed)
        return fail_memory(err);
    entry->option = option_find(plain.option, "", NULL);
    entry->value = plain.value;
    return 0;
}

int policy_check_entry(sbx_policy *policy, struct policy_entry *entry, const char *base,
                       sbx_error **err)
{
    const struct option *option = entry->option;
    const char *as_typed = entry->value;
    const char *dashes = entry->layer == LAYER_FLAG ? "--" : "";
    if (equal(option->name, "mount") && replace_mount(&policy->arena, entry, err) < 0)
        return fail_context(err, "bad %smount '%.*s'", dashes, shown_length(option, as_typed),
                            as_typed);
    entry->value = arena_copy(&policy->arena, with_absolute_path(&policy->arena, entry, base));
    if (!entry->value)
        return fail_errno(err, "cannot make %s%s '%s' absolute", dashes, option->name, as_typed);
    if (check_value(entry, as_typed, err) < 0)
        return fail_context(err, "bad %s%s '%.*s'", dashes, option->name,
                            shown_length(option, as_typed), as_typed);
    return 0;
}

int policy_add_entry(sbx_policy *policy, const struct policy_entry *entry, sbx_error **err)
{
    *vec_push(&policy->arena, &policy->entries) = *entry;
    if (policy->arena.failed)
        return fail_memory(err);
    return 0;
}

/* The value that a file, a flag or the agent's recipe gave, or NULL. */
static const char *given_value(const sbx_policy *policy, const char *name)
{
    const char *value = NULL;
    enum policy_layer strongest = LAYER_PRESET;
    each (entry, policy->entries) {
        if (!equal(entry->option->name, name) || entry->layer < strongest)
            continue;
        value = entry->value;
        strongest = entry->layer;
    }
    if (value)
        return value;
    return agent_value(policy, name);
}

static const char *memory_of_tier(const char *runtime)
{
    for (const struct tier *const *tier = tier_table; *tier; tier++)
        if (equal((*tier)->runtime, runtime))
            return (*tier)->memory;
    return NULL;
}

/* The value that a row of `presets` has for this policy, or NULL if the row does not apply. */
static const char *row_value(const sbx_policy *policy, size_t row)
{
    const char *preset = presets[row].preset;
    if (preset && !equal(preset, given_value(policy, "preset")))
        return NULL;
    if (presets[row].value)
        return presets[row].value;
    return memory_of_tier(given_value(policy, "runtime"));
}

static const char *preset_value(const sbx_policy *policy, const char *name)
{
    for (size_t rows_left = COUNT(presets); rows_left > 0; rows_left--) {
        size_t row = rows_left - 1;
        if (equal(presets[row].option, name) && row_value(policy, row))
            return row_value(policy, row);
    }
    return NULL;
}

const char *sbx_policy_get(const sbx_policy *policy, const char *name)
{
    const char *value = given_value(policy, name);
    if (value)
        return value;
    return preset_value(policy, name);
}

bool policy_departs(const sbx_policy *policy, const char *name)
{
    each (entry, policy->entries)
        if (equal(entry->option->name, name) && !equal(entry->value, preset_value(policy, name)))
            return true;
    const char *of_agent = agent_value(policy, name);
    return of_agent && !equal(of_agent, preset_value(policy, name));
}

static void add_layer(const sbx_policy *policy, enum policy_layer layer, struct arena *arena,
                      entry_list *list)
{
    each (entry, policy->entries)
        if (entry->layer == layer)
            *vec_push(arena, list) = *entry;
}

entry_list policy_in_force(const sbx_policy *policy, struct arena *arena)
{
    entry_list list = {0};
    for (size_t row = 0; row < COUNT(presets); row++) {
        const char *value = row_value(policy, row);
        if (!value || value != preset_value(policy, presets[row].option))
            continue;
        const struct option *option = option_find(presets[row].option, "", NULL);
        *vec_push(arena, &list) = (struct policy_entry){option, value, LAYER_PRESET};
    }
    agent_add_entries(policy, arena, &list);
    add_layer(policy, LAYER_FILE, arena, &list);
    add_layer(policy, LAYER_FLAG, arena, &list);
    return list;
}

static int check_host_network(const struct settings *settings, sbx_error **err)
{
    const char *useless = NULL;
    if (settings->interception.secrets.count)
        useless = "secret";
    else if (settings->allowed.count)
        useless = "allow-host";
    else if (settings->published.count)
        useless = "publish";
    else if (settings->asks)
        useless = "ask";
    if (!useless)
        return 0;
    return fail(err, EINVAL,
                "--network host opens the whole network, so --%s would do nothing (keep one)",
                useless);
}

static int check_layers(const struct settings *settings, sbx_error **err)
{
    if (settings->writable_root && !settings->rootfs && !settings->image)
        return fail(err, EINVAL,
                    "--writable-root needs a root of its own, since the host's is never written "
                    "(add --image or --rootfs)");
    if (settings_have_layers(settings))
        return 0;
    if (settings->changes)
        return fail(err, EINVAL,
                    "--changes needs a copy-on-write workspace (use --workspace DIR:cow, or "
                    "--writable-root)");
    if (settings->disk_limit && settings->disk_limit != DISK_LIMIT_AUTOMATIC)
        return fail(err, EINVAL,
                    "--disk-limit bounds only a copy-on-write workspace or a writable root (use "
                    "--workspace DIR:cow, or --writable-root)");
    return 0;
}

static int check_combination(const struct settings *settings, sbx_error **err)
{
    if (settings->rootfs && settings->image)
        return fail(err, EINVAL, "--rootfs and --image each give the root (keep one)");
    if (check_layers(settings, err) < 0)
        return -1;
    if (settings->host_network)
        return check_host_network(settings, err);
    return check_request_rules(settings, err);
}

int policy_resolve(const sbx_policy *policy, struct arena *arena, struct settings *settings,
                   sbx_error **err)
{
    entry_list entries = policy_in_force(policy, arena);
    *settings = (struct settings){.arena = arena};
    /* Each value was checked when it was added, so only a lack of memory can fail here. */
    each (entry, entries)
        if (entry->option->parse(settings, entry->option, arena_copy(arena, entry->value), err) < 0)
            break;
    if (arena->failed || policy->arena.failed)
        return fail_memory(err);
    if (settings->workspace && settings->workspace_mode == WORKSPACE_UNSAID)
        settings->workspace_mode = equal(settings->preset, "strict") ? WORKSPACE_RO : WORKSPACE_RW;
    if (agent_resolve(policy, settings, err) < 0)
        return -1;
    return check_combination(settings, err);
}
