/* Translates between the host's paths and those inside, for what must be hidden. */
#include "caller/plan/host_paths.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/protect/backups.h"

#include <fnmatch.h>

const char *path_behind(struct planner *planner, const char *path)
{
    const struct mount *mount = plan_mount_at(planner->plan, path);
    if (!mount || !mount->source)
        return NULL;
    return path_join(planner->arena, mount_shows(mount), path_within(path, mount->target));
}

static void hide_below(struct planner *planner, const char *folder_inside, const char *pattern)
{
    struct arena *arena = planner->arena;
    const char *glob = path_join(arena, glob_escape(arena, folder_inside), pattern);
    strings_add_once(arena, &planner->plan->hidden, glob);
}

/*
 * What is left of a relative glob to match inside the relative `folder`, or NULL if nothing there
 * can match. For "a/b" that is "c" of "a/?/c", and all of a glob that starts with "**".
 */
static const char *pattern_inside(struct arena *arena, const char *pattern, const char *folder)
{
    strings wanted = strings_split(arena, pattern, '/');
    strings steps = strings_split(arena, folder, '/');
    size_t common = smaller(wanted.count, steps.count);
    for (size_t i = 0; i < common; i++) {
        if (equal(wanted.items[i], "**"))
            break;
        if (fnmatch(wanted.items[i], steps.items[i], 0) != 0)
            return NULL;
        pattern += strlen(wanted.items[i]);
        if (*pattern == '/')
            pattern++;
    }
    return pattern;
}

/* A mount of something below the host's `folder` may hold matches too. */
static void hide_in_mounts_below(struct planner *planner, const char *folder, const char *pattern)
{
    each (mount, planner->plan->mounts) {
        if (!(mount->flags & MOUNT_CALLERS) || !path_below(mount_shows(mount), folder))
            continue;
        const char *below = path_within(mount_shows(mount), folder) + 1;
        const char *rest = pattern_inside(planner->arena, pattern, below);
        if (rest)
            hide_below(planner, mount->target, rest);
    }
}

static void hide_under_one_name(struct planner *planner, const char *folder, const char *pattern)
{
    strings aliases = {0};
    plan_aliases(planner->arena, planner->plan, folder, 0, &aliases);
    each (alias, aliases)
        hide_below(planner, *alias, pattern);
    if (*pattern)
        hide_in_mounts_below(planner, folder, pattern);
}

/* A command may have locked a folder of its own, so that the links in it cannot be read. */
int check_route(struct planner *planner, const struct route *route)
{
    if (!route->blocked)
        return 0;
    strings aliases = {0};
    plan_aliases(planner->arena, planner->plan, route->blocked, MOUNT_CALLERS, &aliases);
    if (!aliases.count)
        return 0;
    struct stat status;
    if (file_look(AT_FDCWD, route->blocked, &status) < 0)
        return 0;
    if (status.st_uid != geteuid())
        return 0;
    return fail(planner->err, EACCES, "cannot look into %s for what to hide (run chmod u+x on it)",
                quote_word(planner->arena, route->blocked));
}

int hide_along_route(struct planner *planner, const struct route *route, const char *pattern)
{
    each (spelling, route->spellings)
        hide_under_one_name(planner, *spelling, pattern);
    hide_under_one_name(planner, route->end, pattern);
    return check_route(planner, route);
}

int hide_in_host_folder(struct planner *planner, const char *folder, const char *pattern)
{
    struct route route = route_find(planner->arena, "/", folder);
    return hide_along_route(planner, &route, pattern);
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
        if (!path_below(route.end, mount_shows(mount)))
            continue;
        const char *rest = path_within(route.end, mount_shows(mount));
        strings_add(arena, hidden, glob_escape(arena, path_join(arena, mount->target, rest)));
    }
}

int find_on_host(struct planner *planner, const char *pattern, strings *found)
{
    struct glob_search search = {.arena = planner->arena};
    strings candidates = {0};
    if (glob_find(&search, pattern, &(strings){0}, &candidates, planner->err) < 0)
        return -1;
    each (path, candidates)
        if (file_permits(*path, F_OK) || errno == EACCES)
            *vec_push(planner->arena, found) = *path;
    return backups_find(&search, &candidates, found, planner->err);
}
