/* Hides the credential stores that a mount takes in, under every name that leads to one. */
#include "caller/plan/host_paths.h"
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/user.h"
#include "common/data/data.h"
#include "common/protect/glob.h"

/* Globs for what may follow a store's name. The empty one is the store, with its usual backups. */
static const char *const alone[] = {"", NULL};
/* Not for a name that the user chose, beside which may lie others: "ssh" and "ssh.nix". */
static const char *const with_any_suffix[] = {"", "[.~]*", NULL};
static const char *const only_backups[] = {".bak*", ".backup*", ".old", ".orig",
                                           "~",     ".*.tmp",   NULL};

struct known_folder {
    const char *path;
    struct route route;
};

struct store_search {
    struct planner *planner;
    struct arena *arena;
    VEC(const struct mount *) mounts; /* Those of the caller's files. */
    VEC(struct known_folder) folders; /* Most stores share one, and every start waits for this. */
};

/* Whether it exists is left to init, which looks just before each command. */
static void hide_where_shown(struct store_search *search, const char *path,
                             const char *const *suffixes)
{
    struct arena *arena = search->arena;
    struct plan *plan = search->planner->plan;
    each (mount, search->mounts) {
        const char *rest = path_within(path, mount_shows(*mount));
        if (!rest || !*rest)
            continue;
        const char *inside = path_join(arena, (*mount)->target, rest);
        /* The operator has mounted it by name, and so wants it shown. */
        if (plan_mount_at(plan, inside) != *mount)
            continue;
        const char *name = glob_escape(arena, inside);
        for (const char *const *suffix = suffixes; *suffix; suffix++)
            *vec_push(arena, &plan->hidden) = arena_printf(arena, "%s%s", name, *suffix);
    }
}

/* The route to `name` in a folder. Nothing is looked up in one that is not there. */
static struct route route_onward(struct arena *arena, const struct route *folder, const char *name)
{
    struct route route = {.end = path_join(arena, folder->end, name), .blocked = folder->blocked};
    if (folder->exists)
        route = route_find(arena, folder->end, name);
    each (spelling, folder->spellings)
        *vec_push(arena, &route.spellings) = path_join(arena, *spelling, name);
    return route;
}

static struct route route_to_folder(struct store_search *search, const char *path)
{
    if (equal(path, "/") || search->arena->failed)
        return (struct route){.end = "/", .exists = true};
    each (known, search->folders)
        if (equal(known->path, path))
            return known->route;
    struct route parent = route_to_folder(search, path_parent(search->arena, path));
    struct route route = route_onward(search->arena, &parent, path_name(path));
    *vec_push(search->arena, &search->folders) = (struct known_folder){path, route};
    return route;
}

/* Any step of its path may be a link into a folder of dotfiles, which is then the place to hide. */
static int hide_store(struct store_search *search, const char *path, const char *const *suffixes)
{
    struct arena *arena = search->arena;
    struct route folder = route_to_folder(search, path_parent(arena, path));
    struct route route = route_onward(arena, &folder, path_name(path));
    const char *own_place = path_join(arena, folder.end, path_name(path));
    hide_where_shown(search, own_place, suffixes);
    /* Its other names are the user's choice. */
    const char *const *elsewhere = suffixes;
    if (suffixes == with_any_suffix)
        elsewhere = alone;
    each (spelling, route.spellings)
        if (!equal(*spelling, own_place))
            hide_where_shown(search, *spelling, elsewhere);
    if (!equal(route.end, own_place))
        hide_where_shown(search, route.end, elsewhere);
    return check_route(search->planner, &route);
}

/* A variable may hold several paths, as KUBECONFIG does. */
static int hide_under_variable(struct store_search *search, const char *variable, const char *rest)
{
    struct arena *arena = search->arena;
    const char *value = secure_getenv(variable);
    if (!value)
        return 0;
    /* If the variable names the store itself, the user chose that name. */
    const char *const *suffixes = *rest ? with_any_suffix : alone;
    strings folders = strings_split(arena, value, ':');
    each (folder, folders) {
        if (**folder != '/')
            continue;
        const char *path = path_clean(arena, "/", path_join(arena, *folder, rest));
        if (hide_store(search, path, suffixes) < 0)
            return -1;
    }
    return 0;
}

static int hide_in_homes(struct store_search *search, const strings *homes, const char *rest)
{
    each (home, *homes)
        if (hide_store(search, path_join(search->arena, *home, rest), with_any_suffix) < 0)
            return -1;
    const char *below;
    const char *variable = user_moving_variable(rest, &below);
    if (variable)
        return hide_under_variable(search, variable, below);
    return 0;
}

/* Most projects have no such file, and then their runs search for nothing. */
static int hide_project_backups(struct store_search *search, const char *rest)
{
    const char *workspace = search->planner->resolved->workspace;
    if (!workspace)
        return 0;
    const char *path = path_join(search->arena, workspace, rest);
    const char *backup = arena_printf(search->arena, "%s.bak", path);
    if (!file_exists(AT_FDCWD, path) && !file_exists(AT_FDCWD, backup))
        return 0;
    return hide_store(search, path, only_backups);
}

/* A line of the list starts at the home, a variable, the workspace or the root. */
static int hide_line(struct store_search *search, const strings *homes, const char *line)
{
    size_t first_step = strcspn(line, "/");
    const char *rest = line + first_step;
    switch (*line) {
    case '~':
        return hide_in_homes(search, homes, rest);
    case '$':
        return hide_under_variable(search, arena_slice(search->arena, line + 1, first_step - 1),
                                   rest);
    case '.':
        return hide_project_backups(search, rest);
    default:
        return hide_store(search, line, alone);
    }
}

int plan_hidden_stores(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct store_search search = {.planner = planner, .arena = arena};
    strings homes = {0};
    each (mount, planner->plan->mounts)
        if ((mount->flags & MOUNT_CALLERS) && mount->origin != ORIGIN_SBX)
            *vec_push(arena, &search.mounts) = mount;
    const char *account = user_account_home(arena);
    if (planner->resolved->caller_home)
        strings_add(arena, &homes, planner->resolved->caller_home);
    if (account)
        strings_add_once(arena, &homes, path_real_so_far(arena, account));
    if (arena->failed)
        return fail_memory(planner->err);
    each_line (line, arena, data_credentials)
        if (hide_line(&search, &homes, line) < 0)
            return -1;
    return 0;
}
