/*
 * realpath gives nothing for a path that is missing, or that passes a folder from which a command
 * took the search permission. It also forgets the links. Hiding needs all three.
 */
#include "common/host/route.h"

#include "common/base/path.h"

/* The kernel's own bound. */
enum { LINKS_MAX = 40 };

static struct route give_up(struct arena *arena, struct route route, const char *rest)
{
    route.exists = false;
    route.end = path_clean(arena, route.end, rest);
    return route;
}

struct route route_find(struct arena *arena, const char *folder, const char *path)
{
    struct route route = {.end = folder, .exists = true};
    path += strspn(path, "/");
    while (*path && !arena->failed) {
        size_t length = strcspn(path, "/");
        const char *name = arena_slice(arena, path, length);
        const char *rest = path + length + strspn(path + length, "/");
        if (equal(name, ".")) {
            path = rest;
            continue;
        }
        if (equal(name, "..")) {
            *vec_push(arena, &route.waypoints) = route.end;
            route.end = path_parent(arena, route.end);
            path = rest;
            continue;
        }
        const char *next = path_join(arena, route.end, name);
        const char *text = path_link(arena, AT_FDCWD, next);
        if (!text && errno == EINVAL) {
            route.end = next;
            path = rest;
            continue;
        }
        if (!text && errno == EACCES)
            route.blocked = route.end;
        if (!text || route.spellings.count == LINKS_MAX)
            return give_up(arena, route, path);
        *vec_push(arena, &route.waypoints) = next;
        *vec_push(arena, &route.spellings) = path_join(arena, next, rest);
        if (*text == '/')
            route.end = "/";
        path = path_join(arena, text + strspn(text, "/"), rest);
    }
    return route;
}
