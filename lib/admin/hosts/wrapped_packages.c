/* Servers that npx or uvx downloads when it starts. */
#include "admin/hosts/wrapping.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"
#include "common/plan/environment.h"

static const struct runner {
    const char *program;
    const char *set; /* Its usual registry. */
    /* Where another registry may be named, the strongest first. Inside, the first variable is. */
    const char *flags[4];
    const char *variables[3];
    const char *home_file;
    const char *key; /* Of a line in that file. */
} runners[] = {
    {"npx",
     "@npm",
     {"--registry"},
     {"npm_config_registry", "NPM_CONFIG_REGISTRY"},
     ".npmrc",
     "registry"},
    {"uvx",
     "@pypi",
     {"--default-index", "--index-url", "-i"},
     {"UV_DEFAULT_INDEX", "UV_INDEX_URL"},
     ".config/uv/uv.toml",
     "index-url"},
};

/* The file stays hidden, since it may hold tokens. Only this one line of it is carried in. */
static const char *registry_in_file(struct arena *arena, const struct runner *runner)
{
    cleanup_buf struct buf text = {0};
    const char *home = user_home(arena);
    if (!home || text_load(path_join(arena, home, runner->home_file), &text, NULL) < 0)
        return NULL;
    const char *url = NULL;
    strings lines = strings_split(arena, buf_text(&text), '\n');
    each (line, lines) {
        const char *rest = after(text_trim(arena, *line), runner->key);
        if (!rest || rest[strspn(rest, " \t")] != '=')
            continue;
        rest += strspn(rest, " \t=\"'");
        url = arena_slice(arena, rest, strcspn(rest, " \t\"'"));
    }
    return url;
}

/* NULL for the usual one. */
static const char *find_registry(struct wrapping *wrapping, const struct runner *runner)
{
    for (const char *const *flag = runner->flags; *flag; flag++) {
        const char *value = words_flag_value(&wrapping->expanded, *flag);
        if (value && after(value, "http"))
            return value;
    }
    for (const char *const *name = runner->variables; *name; name++) {
        const char *value = environment_get(&wrapping->environment, *name);
        if (value && *value)
            return value;
    }
    return registry_in_file(wrapping->arena, runner);
}

static bool allows_already(struct wrapping *wrapping, const char *host)
{
    const sbx_policy *policy = wrapping->arguments->policy;
    each (entry, policy->entries)
        if (equal(entry->option->name, "allow-host") && after(entry->value, host))
            return true;
    return equal(sbx_policy_get(policy, "network"), "host");
}

static int allow_registry(struct wrapping *wrapping, const struct runner *runner)
{
    struct arena *arena = wrapping->arena;
    const char *url = find_registry(wrapping, runner);
    const char *host = url ? url_host(arena, url) : runner->set;
    if (!host)
        return fail(wrapping->err, ENOTSUP,
                    "the registry of %s has a login in its URL, or is no URL (install the server, "
                    "and name its program in the entry)",
                    runner->program);
    if (url && wrapping_option(wrapping, "env",
                               arena_printf(arena, "%s=%s", runner->variables[0], url)) < 0)
        return -1;
    if (allows_already(wrapping, host))
        return 0;
    return wrapping_option(wrapping, "allow-host", arena_printf(arena, "%s:ro", host));
}

/* An install takes more than the default sandbox gives. What the user has chosen stays. */
static int add_defaults(struct wrapping *wrapping)
{
    const struct {
        const char *option;
        const char *value;
    } defaults[] = {
        {"home", wrapping->home}, {"memory", "1g"}, {"cpus", "all"}, {"pids-limit", "256"}};
    const sbx_policy *policy = wrapping->arguments->policy;
    bool has_limits = equal(sbx_policy_get(policy, "preset"), "build");
    for (size_t i = 0; i < COUNT(defaults); i++) {
        bool is_limit = defaults[i].value != wrapping->home;
        if (policy_departs(policy, defaults[i].option) || (is_limit && has_limits))
            continue;
        if (wrapping_option(wrapping, defaults[i].option, defaults[i].value) < 0)
            return -1;
    }
    return 0;
}

/* uv may have installed the only Python that is new enough. */
static int show_uvs_pythons(struct wrapping *wrapping)
{
    struct arena *arena = wrapping->arena;
    const char *folder = environment_get(&wrapping->environment, "UV_PYTHON_INSTALL_DIR");
    if (!folder)
        folder = path_join(arena, text_or(user_home(arena), "/"), ".local/share/uv/python");
    if (!is_folder(folder))
        return 0;
    if (wrapping_option(wrapping, "volume", arena_printf(arena, "%s:%s:ro", folder, folder)) < 0)
        return -1;
    return wrapping_option(wrapping, "env",
                           arena_printf(arena, "UV_PYTHON_INSTALL_DIR=%s", folder));
}

int wrapping_add_registry(struct wrapping *wrapping)
{
    const char *name = path_name(wrapping->expanded.items[0]);
    for (const struct runner *runner = runners; runner < runners + COUNT(runners); runner++) {
        if (!equal(runner->program, name))
            continue;
        if (add_defaults(wrapping) < 0)
            return -1;
        if (equal(name, "uvx") && show_uvs_pythons(wrapping) < 0)
            return -1;
        return allow_registry(wrapping, runner);
    }
    return 0;
}
