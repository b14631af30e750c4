/*
 * Follows a path one name at a time, for hiding files.
 *
 * realpath would not do. It gives nothing for a path that is missing, or that passes a folder from
 * which a command took the search permission, and it does not say which links it followed.
 */
#include "common/host/route.h"

#include "common/base/path.h"

/* The kernel's own bound. */
static const char *skip_slashes(const char *path)
{
    return path + strspn(path, "/");
}

/* Notes the link, and returns the path that is left to follow. */
static const char *follow_link(struct arena *arena, struct route *route, const char *link,
                               const char *target, const char *rest)
{
    *vec_push(arena, &route->waypoints) = link;
    *vec_push(arena, &route->spellings) = path_join(arena, link, rest);
    if (*target == '/')
        route->end = "/";
    return path_join(arena, skip_slashes(target), rest);
}

/* Follows the first name of `path`. Returns the path that is left, or NULL if it cannot. */
static const char *follow_name(struct arena *arena, struct route *route, const char *path)
{
    size_t length = strcspn(path, "/");
    const char *name = arena_slice(arena, path, length);
    const char *rest = skip_slashes(path + length);
    if (equal(name, "."))
        return rest;
    if (equal(name, "..")) {
        *vec_push(arena, &route->waypoints) = route->end;
        route->end = path_parent(arena, route->end);
        return rest;
    }
    const char *next = path_join(arena, route->end, name);
    const char *target = path_link(arena, AT_FDCWD, next);
    if (target) {
        if (route->spellings.count == PATH_LINKS_MAX)
            return NULL;
        return follow_link(arena, route, next, target, rest);
    }
    /* The file exists, and is no link. */
    if (errno == EINVAL) {
        route->end = next;
        return rest;
    }
    if (errno == EACCES)
        route->blocked = route->end;
    return NULL;
}

struct route route_find(struct arena *arena, const char *folder, const char *path)
{
    struct route route = {.end = folder, .exists = true};
    path = skip_slashes(path);
    if (strchr(path, '/')) {
        const char *whole = path_join(arena, folder, path);
        enum plain_path plain = path_classify(whole);
        if (plain != PATH_NOT_PLAIN)
            return (struct route){.end = path_clean(arena, "/", whole),
                                  .exists = plain == PATH_PLAIN};
    }
    while (*path && !arena->failed) {
        const char *rest = follow_name(arena, &route, path);
        if (!rest) {
            route.exists = false;
            route.end = path_clean(arena, route.end, path);
            break;
        }
        path = rest;
    }
    return route;
}
