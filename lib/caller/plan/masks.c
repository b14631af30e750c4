/* What is hidden, and what --unprotect lifts, at every place where a mount shows it. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/host/route.h"
#include "common/protect/backups.h"

#include <fnmatch.h>

const char *path_behind(struct planner *planner, const char *path)
{
    const struct mount *mount = plan_mount_at(planner->plan, path);
    if (!mount || !mount->source)
        return NULL;
    return path_join(planner->arena, mount_shows(mount), path_within(path, mount->target));
}

/* Hides `pattern` below the host's `folder`, wherever that appears. */
static void hide_on_host(struct planner *planner, const char *folder, const char *pattern)
{
    struct arena *arena = planner->arena;
    strings aliases = {0};
    plan_aliases(arena, planner->plan, folder, 0, &aliases);
    each (alias, aliases)
        strings_add_once(arena, &planner->plan->hidden,
                         path_join(arena, glob_escape(arena, *alias), pattern));

    /* A mount that lies below the folder may hold matches too. */
    strings wanted = strings_split(arena, pattern, '/');
    each (mount, planner->plan->mounts) {
        if (!*pattern || !(mount->flags & MOUNT_CALLERS) || !path_below(mount_shows(mount), folder))
            continue;
        strings steps = strings_split(arena, path_within(mount_shows(mount), folder) + 1, '/');
        const char *rest = pattern;
        for (size_t i = 0;
             rest && i < steps.count && i < wanted.count && !equal(wanted.items[i], "**"); i++)
            rest = fnmatch(wanted.items[i], steps.items[i], 0) == 0
                       ? rest + strlen(wanted.items[i]) + (i + 1 < wanted.count)
                       : NULL;
        if (rest)
            strings_add_once(arena, &planner->plan->hidden,
                             path_join(arena, glob_escape(arena, mount->target), rest));
    }
}

/* A command may have locked a folder of its own, so that the links in it cannot be read. */
int check_route(struct planner *planner, const struct route *route)
{
    struct stat status;
    strings aliases = {0};
    if (!route->blocked)
        return 0;
    plan_aliases(planner->arena, planner->plan, route->blocked, MOUNT_CALLERS, &aliases);
    if (!aliases.count || file_look(AT_FDCWD, route->blocked, &status) < 0)
        return 0;
    if (status.st_uid != geteuid())
        return 0;
    return fail(planner->err, EACCES, "cannot look into %s for what to hide (run chmod u+x on it)",
                quote_word(planner->arena, route->blocked));
}

/* Init follows a link too, but finds only one of the paths at which its file is shown. */
void hide_link_target(struct arena *arena, const struct plan *plan, const char *path,
                      strings *hidden)
{
    if (!path_link(arena, AT_FDCWD, path))
        return;
    struct route route = route_find(arena, "/", path);
    each (mount, plan->mounts) {
        /* A command could plant a link that would have sbx mask the system itself. */
        if (!(mount->flags & MOUNT_CALLERS) || (mount->flags & MOUNT_SYSTEM))
            continue;
        const char *rest = path_within(route.end, mount_shows(mount));
        if (rest && *rest)
            strings_add(arena, hidden, glob_escape(arena, path_join(arena, mount->target, rest)));
    }
}

/* For a glob with "**", plan_searched does this. */
static int hide_targets_of_matches(struct planner *planner, const char *folder, const char *pattern)
{
    struct arena *arena = planner->arena;
    struct glob_search search = {.arena = arena};
    strings matches = {0};
    if (!*pattern || strstr(pattern, "**"))
        return 0;
    const char *whole = path_join(arena, glob_escape(arena, folder), pattern);
    if (glob_find(&search, whole, &(strings){0}, &matches, planner->err) < 0)
        return -1;
    each (match, matches)
        hide_link_target(arena, planner->plan, *match, &planner->plan->hidden);
    return 0;
}

/* Hides `pattern` below the host's `folder` under each name that the folder has. */
static int hide_along_route(struct planner *planner, const char *folder, const char *pattern,
                            bool *exists)
{
    struct route route = route_find(planner->arena, "/", folder);
    each (spelling, route.spellings)
        hide_on_host(planner, *spelling, pattern);
    hide_on_host(planner, route.end, pattern);
    if (route.exists || route.blocked)
        *exists = true;
    return check_route(planner, &route);
}

int hide_in_host_folder(struct planner *planner, const char *folder, const char *pattern)
{
    bool exists = false;
    return hide_along_route(planner, folder, pattern, &exists);
}

static bool is_pending_change(struct planner *planner, const char *path)
{
    const char *upper = resolved_pending_files(planner->arena, planner->resolved);
    const char *rest = upper ? path_within(path, planner->resolved->workspace) : NULL;
    return rest && file_exists(AT_FDCWD, path_join(planner->arena, upper, rest));
}

/*
 * An absolute path may be meant inside or on the host. Hiding too much is the safe mistake.
 * *exists is set if the part of the pattern before any wildcard does.
 */
static int hide_from(struct planner *planner, const char *base, const char *pattern, bool *exists)
{
    struct arena *arena = planner->arena;
    size_t plain = strcspn(pattern, GLOB_CHARACTERS);
    if (pattern[plain] && !file_exists(AT_FDCWD, path_clean(arena, base, pattern)))
        while (plain > 0 && pattern[plain - 1] != '/')
            plain--;
    else
        plain = strlen(pattern);
    const char *folder = path_clean(arena, base, arena_slice(arena, pattern, plain));
    const char *rest = pattern + plain;
    const char *source = path_behind(planner, folder);
    strings_add_once(arena, &planner->plan->hidden,
                     path_join(arena, glob_escape(arena, folder), rest));
    if (source && hide_targets_of_matches(planner, source, rest) < 0)
        return -1;
    if (source && is_pending_change(planner, source))
        *exists = true;
    if (source && !equal(source, folder) && hide_along_route(planner, source, rest, exists) < 0)
        return -1;
    return hide_along_route(planner, folder, rest, exists);
}

static int hide_as_asked(struct planner *planner, const char *pattern)
{
    struct arena *arena = planner->arena;
    const struct resolved_policy *resolved = planner->resolved;
    bool exists = false;
    if (resolved->workspace && hide_from(planner, resolved->workspace, pattern, &exists) < 0)
        return -1;
    if (hide_from(planner, resolved->caller_cwd ? resolved->caller_cwd : "/", pattern, &exists) < 0)
        return -1;
    if (!exists && !strpbrk(pattern, GLOB_CHARACTERS))
        strings_add(arena, &planner->plan->degraded,
                    arena_printf(arena,
                                 "hide: %s did not exist when the sandbox was made (check the "
                                 "spelling of --hide)",
                                 quote_word(arena, pattern)));
    return 0;
}

/* Whether all that a glob can match lies in one cache, where nothing reaches the host. */
static bool lies_in_cache(struct planner *planner, const char *pattern)
{
    const char *plain = arena_slice(planner->arena, pattern, strcspn(pattern, GLOB_CHARACTERS));
    const char *folder = path_parent(planner->arena, plain);
    const struct mount *around = plan_mount_at(planner->plan, folder);
    if (!around || around->kind != MOUNT_CACHE)
        return false;
    each (mount, planner->plan->mounts)
        if (path_below(mount->target, folder))
            return false;
    return true;
}

static void hide_tool_secret(struct planner *planner, const char *pattern)
{
    struct arena *arena = planner->arena;
    if (lies_in_cache(planner, pattern))
        strings_add(arena, &planner->plan->hidden,
                    arena_printf(arena, "%c%s", HIDDEN_IN_CACHE, pattern));
    else
        strings_add(arena, &planner->plan->hidden, pattern);
}

/* Hiding ~/project must not hide a workspace that is, or lies in, ~/project-old. */
static void spare_mounts(struct planner *planner)
{
    struct arena *arena = planner->arena;
    each (mount, planner->plan->mounts) {
        if (mount->origin == ORIGIN_SBX)
            continue;
        for (const char *path = mount->target; strlen(path) > 1; path = path_parent(arena, path))
            if (is_backup_name(path_name(path)))
                strings_add_once(arena, &planner->plan->hidden,
                                 arena_printf(arena, "%c%s", HIDDEN_NO_BACKUP, path));
    }
}

static void lift(struct planner *planner, const char *base, const char *path)
{
    const char *absolute = path_clean(planner->arena, base, path);
    const char *source = path_behind(planner, absolute);
    strings *lifted = &planner->plan->protection.lifted;
    strings_add_once(planner->arena, lifted, source ? source : absolute);
    strings_add_once(planner->arena, lifted,
                     path_real_so_far(planner->arena, source ? source : absolute));
}

int plan_masks(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    const struct settings *settings = planner->settings;
    each (pattern, planner->tool_secrets)
        hide_tool_secret(planner, *pattern);
    each (pattern, settings->hide)
        if (hide_as_asked(planner, *pattern) < 0)
            return -1;
    each (path, settings->unprotect) {
        if (**path == '/' || resolved->workspace)
            lift(planner, resolved->workspace, *path);
        each (volume, settings->volumes)
            if (**path != '/' && !resolved->workspace)
                lift(planner, volume->target, *path);
    }
    bool shows_files = settings->workspace || settings->volumes.count || settings->home;
    if (shows_files && plan_hidden_stores(planner) < 0)
        return -1;
    if (plan_hidden_tool_secrets(planner) < 0)
        return -1;
    if (planner->plan->hidden.count && planner->tier->has_mounts)
        spare_mounts(planner);
    planner->plan->protection.own_files = resolved->own_files;
    planner->plan->protection.planted = resolved->planted;
    if (strings_have(&planner->plan->hidden, "/"))
        return fail(planner->err, EINVAL, "cannot hide the whole root (check --hide)");
    return 0;
}

int find_on_host(struct planner *planner, const char *pattern, strings *found)
{
    struct glob_search search = {.arena = planner->arena};
    strings candidates = {0};
    if (glob_find(&search, pattern, &(strings){0}, &candidates, planner->err) < 0)
        return -1;
    each (path, candidates)
        if (access(*path, F_OK) == 0 || errno == EACCES)
            *vec_push(planner->arena, found) = *path;
    return backups_find(&search, &candidates, found, planner->err);
}
