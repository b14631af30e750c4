/* Follows a path through its links, and remembers what it depended on. */
#pragma once

#include "common/base/arena.h"

struct route {
    /* Where the path leads. From the first name that is missing or blocked, it is only text. */
    const char *end;
    bool exists;
    /* A folder on the way that could not be searched, or NULL. */
    const char *blocked;
    /* The links, and the folders that ".." left again. Replacing any of them changes `end`. */
    strings waypoints;
    /* For each link, another name of `end`: the link's real place, then the rest of the path. */
    strings spellings;
};

/* `folder` must be a real path. An absolute `path` is taken as relative to it too. */
struct route route_find(struct arena *arena, const char *folder, const char *path);
