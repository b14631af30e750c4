/* Globs of paths. Each step is as in fnmatch, and "**" stands for any number of folders. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#define GLOB_CHARACTERS "*?[\\"

/* The glob that matches only `path`. */
const char *glob_escape(struct arena *arena, const char *path);
/* The one path that `pattern` matches, or NULL if it has a wildcard. */
const char *glob_literal(struct arena *arena, const char *pattern);

struct glob_listing {
    const char *folder;
    strings names;
};

/* Start with only `arena` set. Globs that are searched one after another share its listings. */
struct glob_search {
    struct arena *arena;
    VEC(struct glob_listing) listings;
};

/* The names in a folder. One that is missing or out of reach has none. */
int glob_list(struct glob_search *search, const char *folder, strings *names, sbx_error **err);

/*
 * Adds the paths that an absolute `pattern` may match: its last, plain steps are not looked up. A
 * match whose path would be too long to use is replaced by the deepest folder above it that fits.
 * "**" follows no link, and does not enter the folders in `skipped`.
 */
int glob_find(struct glob_search *search, const char *pattern, const strings *skipped,
              strings *found, sbx_error **err);
