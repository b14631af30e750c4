/* Recipes: which parts of a toolchain in the caller's home a sandbox may see. */
#pragma once

#include "common/base/json.h"

/* Where the caller's git finds its settings. */
struct git_sources {
    strings configs;    /* In git's order: the system's, then the user's. */
    const char *folder; /* Holds the default "ignore" and "attributes". NULL if not asked for. */
};

/* Paths are expanded for this caller. */
struct recipe {
    strings names;
    strings programs;     /* Shown read-only. */
    strings caches;       /* Shown writable; the writes are thrown away. */
    strings settings;     /* Files of which a copy is shown, if it holds no secret. */
    strings hide;         /* Globs masked within those. A relative one holds in each. */
    strings path;         /* Globs of folders for PATH. */
    strings env;          /* NAME=VALUE, or a NAME to pass on. */
    strings git_identity; /* Git configurations to take the name and e-mail from. */
    struct git_sources git;
    bool follows_path;  /* It shows all that the caller's PATH leads to. */
    const char *folder; /* With follows_path: a folder to take in place of the PATH, or NULL. */
};

typedef VEC(struct recipe) recipe_list;

/* Reads and expands a list of paths. The variables that they depend on are added to `passed`. */
int recipes_read_paths(struct arena *arena, json_object *object, const char *key, strings *paths,
                       strings *passed, sbx_error **err);
/* The user's files of recipes in `kind`, a folder of sbx's configuration, in their order. */
strings recipes_user_files(struct arena *arena, const char *kind);
/* Adds the recipes of one file's text. A recipe replaces an earlier one of the same name. */
int recipes_parse(struct arena *arena, const char *text, recipe_list *recipes, sbx_error **err);
/* The built-in recipes, then the user's. */
int recipes_load(struct arena *arena, recipe_list *recipes, sbx_error **err);
/* The recipes that --toolchain names; "auto" is every one that is installed. An absolute name is a
 * folder, which is treated like those on the PATH. */
int recipes_select(struct arena *arena, const recipe_list *all, const strings *names,
                   recipe_list *chosen, sbx_error **err);
