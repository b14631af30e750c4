/* Recipes for --agent: what a whole agent program needs in order to work in a project. */
#pragma once

#include "common/base/json.h"

/* A variable that may hold an API key. */
struct agent_key {
    const char *variable;
    const char *host;         /* Who gets the key, as in --secret. */
    const char *url_variable; /* If this variable is set, its host gets the key instead. Or NULL. */
};

struct agent_recipe {
    const char *name;
    strings program;
    strings path;        /* Folders in which installers put the program, besides the PATH. */
    const char *install; /* How to get the program, or NULL. */
    VEC(struct agent_key) keys;
    const char *options; /* The text of a JSON object with the keys of a policy file. */
    const char *file;    /* The user's file that holds the recipe, or NULL. */
};

typedef VEC(struct agent_recipe) agent_recipe_list;

/* Adds the recipes of one file's text. A recipe replaces an earlier one of the same name. */
int agent_recipes_parse(struct arena *arena, const char *text, const char *file,
                        agent_recipe_list *recipes, sbx_error **err);
/* Looks among the built-in recipes and the user's. */
int agent_recipe_find(struct arena *arena, const char *name, struct agent_recipe *recipe,
                      sbx_error **err);
