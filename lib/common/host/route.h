/* Follows a path through its links, and remembers what it depended on. */
#pragma once

#include "common/base/arena.h"

struct route {
    /* Where the path leads. From the first name that is missing or blocked, it is only text. */
    const char *end;
    bool exists;
    /* A folder on the way that could not be searched, or NULL. */
    const char *blocked;
    /* The links, and the folders that ".." left again. Without one, the path leads elsewhere. */
    strings waypoints;
    /* The path as it read at each link, with no link before that one. */
    strings spellings;
};

/* `folder` must be a real path. An absolute `path` is taken as relative to it too. */
struct route route_find(struct arena *arena, const char *folder, const char *path);
