/* Collects options in layers and resolves them. */
#include "caller/policy/policy.h"

#include "common/base/path.h"
#include "common/base/user.h"

/* A NULL preset is the default sandbox, which the others change. So does a VM: 176m fill 256 MiB.
 */
static const struct {
    const char *preset, *option, *value;
} presets[] = {
    {NULL, "runtime", "native"},
    {NULL, "memory", "512m"},
    {NULL, "cpus", "0.5"},
    {NULL, "pids-limit", "64"},
    {NULL, "tmpfs", "/tmp:rw,noexec,nosuid,size=64m"},
    {NULL, "network", "none"},
    {NULL, "security-opt", "seccomp=default"},
    {NULL, "on-violation", "report"},
    {"qemu", "memory", "176m"},
    {"firecracker", "memory", "176m"},
    {"build", "memory", "2g"},
    {"build", "cpus", "all"},
    {"build", "pids-limit", "1024"},
    {"build", "tmpfs", "/tmp:rw,exec,nosuid,size=1g"},
    {"build", "toolchain", "auto"},
    {"strict", "security-opt", "seccomp=strict"},
    {"strict", "on-violation", "error"},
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

/* MCP hosts start a server without a shell, so "~" is expanded here. NULL with errno on failure. */
static const char *anchor(struct arena *arena, const char *base, const char *value)
{
    char current[PATH_MAX];
    bool tilde = *value == '~' && strchr("/:", value[1]);
    if (*value == '/')
        return value;
    if (tilde)
        base = user_home(arena);
    else if (!base)
        base = getcwd(current, sizeof current);
    if (!base)
        return errno = ENOENT, NULL;
    if (tilde || (*value == '.' && strchr("/:", value[1])))
        return arena_printf(arena, "%s%s", equal(base, "/") && value[1] == '/' ? "" : base,
                            value + 1);
    return path_join(arena, base, value);
}

static const char *with_absolute_path(struct arena *arena, struct policy_entry entry,
                                      const char *base)
{
    const char *name = entry.option->name;
    const char *profile = equal(name, "security-opt") ? after(entry.value, "seccomp=") : NULL;
    if (profile && index_of(WORDS("", "default", "strict", "unconfined"), profile) < 0) {
        const char *path = anchor(arena, base, profile);
        return path ? arena_printf(arena, "seccomp=%s", path) : NULL;
    }
    bool in_home = after(entry.value, "~/") && (equal(name, "hide") || equal(name, "unprotect"));
    return in_home || (entry.option->traits & OPTION_PATH) ? anchor(arena, base, entry.value)
                                                           : entry.value;
}

static int check_value(const struct policy_entry *entry, const char *as_typed, sbx_error **err)
{
    cleanup_arena struct arena scratch = {0};
    struct settings trial = {.arena = &scratch};
    /* An empty variable in "$DIR:ro" must not come to mean the current directory. */
    if (!*as_typed || (*as_typed == ':' && (entry->option->traits & OPTION_PATH)))
        return fail(err, EINVAL, "the value is empty");
    int result = entry->option->parse(&trial, entry->option, entry->value, err);
    return scratch.failed ? fail_memory(err) : result;
}

int policy_check_entry(sbx_policy *policy, struct policy_entry *entry, const char *base,
                       sbx_error **err)
{
    const char *name = entry->option->name, *as_typed = entry->value;
    const char *dashes = entry->layer == LAYER_FLAG ? "--" : "";
    entry->value = arena_copy(&policy->arena, with_absolute_path(&policy->arena, *entry, base));
    if (!entry->value)
        return fail_errno(err, "cannot make %s%s '%s' absolute", dashes, name, as_typed);
    if (check_value(entry, as_typed, err) < 0) {
        size_t shown = equal(name, "env") ? strcspn(as_typed, "=") : strnlen(as_typed, 200);
        return fail_context(err, "bad %s%s '%.*s'", dashes, name, (int)shown, as_typed);
    }
    return 0;
}

int policy_add_entry(sbx_policy *policy, const struct policy_entry *entry, sbx_error **err)
{
    *vec_push(&policy->arena, &policy->entries) = *entry;
    if (policy->arena.failed)
        return fail_memory(err);
    return 0;
}

static const char *given_value(const sbx_policy *policy, const char *name)
{
    const struct policy_entry *strongest = NULL;
    each (entry, policy->entries)
        if (equal(entry->option->name, name) && (!strongest || entry->layer >= strongest->layer))
            strongest = entry;
    return strongest ? strongest->value : NULL;
}

static bool preset_applies(const sbx_policy *policy, size_t row)
{
    return !presets[row].preset || equal(presets[row].preset, given_value(policy, "preset")) ||
           equal(presets[row].preset, given_value(policy, "runtime"));
}

static const char *preset_value(const sbx_policy *policy, const char *name)
{
    for (size_t row = COUNT(presets); row-- > 0;)
        if (equal(presets[row].option, name) && preset_applies(policy, row))
            return presets[row].value;
    return NULL;
}

const char *sbx_policy_get(const sbx_policy *policy, const char *name)
{
    const char *value = given_value(policy, name);
    return value ? value : preset_value(policy, name);
}

bool policy_departs(const sbx_policy *policy, const char *name)
{
    each (entry, policy->entries)
        if (equal(entry->option->name, name) && !equal(entry->value, preset_value(policy, name)))
            return true;
    return false;
}

entry_list policy_in_force(const sbx_policy *policy, struct arena *arena)
{
    entry_list list = {0};
    for (size_t row = 0; row < COUNT(presets); row++)
        if (presets[row].value == preset_value(policy, presets[row].option))
            *vec_push(arena, &list) = (struct policy_entry){
                option_find(presets[row].option, "", NULL), presets[row].value, LAYER_PRESET};
    for (int layer = LAYER_FILE; layer <= LAYER_FLAG; layer++)
        each (entry, policy->entries)
            if (entry->layer == (enum layer)layer)
                *vec_push(arena, &list) = *entry;
    return list;
}

static int check_combination(const struct settings *settings, sbx_error **err)
{
    if (settings->rootfs && settings->image)
        return fail(err, EINVAL, "--rootfs and --image each give the root (keep one)");
    if (settings->changes && settings->workspace_mode != WORKSPACE_COW)
        return fail(err, EINVAL,
                    "--changes needs a copy-on-write workspace (use --workspace "
                    "DIR:cow)");
    if (settings->host_network && (settings->allowed.count || settings->published.count))
        return fail(err, EINVAL,
                    "--network host opens the whole network, so --%s would do nothing "
                    "(keep one)",
                    settings->allowed.count ? "allow-host" : "publish");
    return 0;
}

int policy_resolve(const sbx_policy *policy, struct arena *arena, struct settings *settings,
                   sbx_error **err)
{
    entry_list entries = policy_in_force(policy, arena);
    *settings = (struct settings){.arena = arena};
    each (entry, entries)
        if (entry->option->parse(settings, entry->option, arena_copy(arena, entry->value), err) < 0)
            break;
    if (arena->failed || policy->arena.failed)
        return fail_memory(err);
    if (settings->workspace && settings->workspace_mode == WORKSPACE_UNSAID)
        settings->workspace_mode = equal(settings->preset, "strict") ? WORKSPACE_RO : WORKSPACE_RW;
    return check_combination(settings, err);
}
