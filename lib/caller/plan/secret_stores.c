/* Lists the credential stores and sbx's own files. */
#include "caller/plan/secret_stores.h"

#include "common/base/path.h"
#include "common/base/user.h"
#include "common/data/data.h"

static void add_path(struct arena *arena, strings *stores, const char *path)
{
    if (path && *path == '/')
        *vec_push(arena, stores) = path;
}

/* A variable may hold several paths, as KUBECONFIG does. */
static void add_under_variable(struct arena *arena, strings *stores, const char *variable,
                               const char *rest)
{
    const char *value = secure_getenv(variable);
    if (!value)
        return;
    strings folders = strings_split(arena, value, ':');
    each (folder, folders)
        if (**folder == '/')
            add_path(arena, stores, path_clean(arena, "/", path_join(arena, *folder, rest)));
}

static void add_in_homes(struct arena *arena, strings *stores, const strings *homes,
                         const char *rest)
{
    each (home, *homes)
        add_path(arena, stores, path_join(arena, *home, rest));
    const char *below;
    const char *variable = user_moving_variable(rest, &below);
    if (variable)
        add_under_variable(arena, stores, variable, below);
    /* Other users have stores too. No hint names a dotfile, so .ssh can stand for them all. */
    if (after(rest, "/.") && !equal(rest, "/.ssh"))
        return;
    add_path(arena, stores, path_join(arena, "/root", rest));
    add_path(arena, stores, path_join(arena, "/home/*", rest));
}

/* The list's entries for the workspace are left out: it is mounted already. */
static void add_credentials(struct arena *arena, const struct resolved_policy *resolved,
                            strings *stores)
{
    strings homes = {0};
    const char *account = user_account_home(arena);
    add_path(arena, &homes, resolved->caller_home);
    if (!equal(account, resolved->caller_home))
        add_path(arena, &homes, account);
    each_line (line, arena, data_credentials) {
        size_t first_step = strcspn(line, "/");
        const char *rest = line + first_step;
        if (*line == '~')
            add_in_homes(arena, stores, &homes, rest);
        else if (*line == '$')
            add_under_variable(arena, stores, arena_slice(arena, line + 1, first_step - 1), rest);
        else
            add_path(arena, stores, line);
    }
}

static void add_own_files(struct arena *arena, const struct settings *settings, strings *stores)
{
    each (file, settings->policy_files)
        add_path(arena, stores, *file);
    each (file, settings->env_files)
        add_path(arena, stores, *file);
    add_path(arena, stores, settings->report);
    add_path(arena, stores, settings->audit_log);
    for (enum user_folder which = USER_CACHE; which <= USER_STATE; which++)
        add_path(arena, stores, user_folder(arena, which));
}

strings secret_stores_list(struct arena *arena, const struct resolved_policy *resolved)
{
    strings stores = {0};
    add_credentials(arena, resolved, &stores);
    add_own_files(arena, &resolved->settings, &stores);
    return stores;
}

strings sensitive_paths_list(struct arena *arena, const struct resolved_policy *resolved)
{
    /* Services keep their keys, tokens and sockets here, under names that no list can know. */
    static const char *const system_folders[] = {
        "/boot",    "/dev",      "/etc",     "/proc",     "/run",     "/sys",      "/var/backups",
        "/var/lib", "/var/lock", "/var/log", "/var/mail", "/var/run", "/var/snap", "/var/spool"};
    strings paths = secret_stores_list(arena, resolved);
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_path(arena, &paths, system_folders[i]);
    return paths;
}
