/* Lists the credential stores, the system's own folders, and sbx's own files. */
#include "report/stores.h"

#include "base/path.h"
#include "base/user.h"
#include "data/data.h"

static void add_path(struct arena *arena, strings *stores, const char *path)
{
    if (path && *path == '/')
        *vec_push(arena, stores) = path;
}

static void add_credentials(struct arena *arena, const struct basis *basis, strings *stores)
{
    strings homes = {0};
    add_path(arena, &homes, basis->caller_home);
    add_path(arena, &homes, user_account_home(arena));
    add_path(arena, &homes, "/root");
    add_path(arena, &homes, "/home/*");
    each_line (line, arena, data_credentials) {
        add_path(arena, stores, line);
        if (*line != '~')
            continue;
        each (home, homes)
            add_path(arena, stores, path_join(arena, *home, line + 1));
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

strings stores_list(struct arena *arena, const struct basis *basis)
{
    /* Services keep their keys, tokens and sockets here, under names that no list can know. */
    static const char *const system_folders[] = {
        "/boot",    "/dev",      "/etc",     "/proc",     "/run",     "/sys",      "/var/backups",
        "/var/lib", "/var/lock", "/var/log", "/var/mail", "/var/run", "/var/snap", "/var/spool"};
    strings stores = {0};
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_path(arena, &stores, system_folders[i]);
    add_credentials(arena, basis, &stores);
    add_own_files(arena, &basis->settings, &stores);
    return stores;
}
