/* Reads and chooses toolchain recipes. */
#include "caller/policy/recipes.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"
#include "common/data/data.h"

enum { RECIPE_VERSION = 1 };

/*
 * Expands a leading "~" or "${NAME:-DEFAULT}". A variable that is used is also added to `passed`,
 * so that the tool looks in the same place inside.
 */
static const char *expand(struct arena *arena, const char *text, strings *passed)
{
    if (after(text, "~/")) {
        const char *home = user_home(arena);
        return path_join(arena, home ? home : "/nonexistent", text + 1);
    }
    const char *inner = after(text, "${"), *end = strrchr(text, '}');
    const char *fallback = inner ? strstr(inner, ":-") : NULL;
    if (!fallback || !end || end < fallback + 2)
        return text;
    const char *name = arena_slice(arena, inner, (size_t)(fallback - inner));
    const char *value = secure_getenv(name);
    if (value && *value == '/')
        strings_add_once(arena, passed, name);
    else
        value =
            expand(arena, arena_slice(arena, fallback + 2, (size_t)(end - fallback - 2)), passed);
    return arena_printf(arena, "%s%s", value, end + 1);
}

static int read_paths(struct arena *arena, json_object *object, const char *key, strings *paths,
                      strings *passed, sbx_error **err)
{
    if (json_strings(arena, object, key, paths, err) < 0)
        return -1;
    each (path, *paths) {
        const char *expanded = expand(arena, *path, passed);
        if (equal(key, "hide") && !strchr("/~$", **path))
            continue;
        if (*expanded != '/')
            return fail(err, EINVAL, "\"%s\": \"%s\" must start with /, ~/ or ${NAME:-DEFAULT}",
                        key, *path);
        *path = path_clean(arena, "/", expanded);
    }
    return 0;
}

static int read_recipe(struct arena *arena, json_object *object, struct recipe *recipe,
                       sbx_error **err)
{
    strings variables = {0}, *passed = &recipe->env;
    if (json_check_keys(object,
                        WORDS("names", "programs", "caches", "hide", "path", "env", "git-identity"),
                        err) < 0 ||
        json_strings(arena, object, "names", &recipe->names, err) < 0 ||
        read_paths(arena, object, "programs", &recipe->programs, passed, err) < 0 ||
        read_paths(arena, object, "caches", &recipe->caches, passed, err) < 0 ||
        read_paths(arena, object, "hide", &recipe->hide, passed, err) < 0 ||
        read_paths(arena, object, "path", &recipe->path, passed, err) < 0 ||
        read_paths(arena, object, "git-identity", &recipe->git_identity, &(strings){0}, err) < 0 ||
        json_strings(arena, object, "env", &variables, err) < 0)
        return -1;
    each (variable, variables) {
        int length = (int)strcspn(*variable, "=");
        if ((*variable)[length])
            *variable = arena_printf(arena, "%.*s=%s", length, *variable,
                                     expand(arena, *variable + length + 1, passed));
        strings_add(arena, passed, *variable);
    }
    return recipe->names.count ? 0 : fail(err, EINVAL, "the recipe has no \"names\"");
}

static struct recipe *find(const recipe_list *recipes, const char *name)
{
    each (recipe, *recipes)
        if (strings_have(&recipe->names, name))
            return recipe;
    return NULL;
}

static int read_recipes(struct arena *arena, json_object *root, recipe_list *recipes,
                        sbx_error **err)
{
    if (json_check_keys(root, WORDS("version", "toolchains"), err) < 0 ||
        json_check_version(root, RECIPE_VERSION, err) < 0)
        return -1;
    json_object *list = json_member(root, "toolchains");
    if (!json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "\"toolchains\" must be a list of recipes");
    each_json (item, list) {
        struct recipe recipe = {0};
        if (read_recipe(arena, item, &recipe, err) < 0)
            return fail_context(err, "toolchains[%zu]", item_at);
        struct recipe *earlier = find(recipes, recipe.names.items[0]);
        *(earlier ? earlier : vec_push(arena, recipes)) = recipe;
    }
    return 0;
}

int recipes_parse(struct arena *arena, const char *text, recipe_list *recipes, sbx_error **err)
{
    cleanup_json json_object *root = json_parse(text, err);
    return root ? read_recipes(arena, root, recipes, err) : -1;
}

/* Every start with a workspace waits for this, so it skips the checks that a user's file gets. */
static int read_built_in(struct arena *arena, recipe_list *recipes, sbx_error **err)
{
    cleanup_json json_object *root = json_tokener_parse(data_toolchains);
    return root ? read_recipes(arena, root, recipes, err) : fail_memory(err);
}

int recipes_load(struct arena *arena, recipe_list *recipes, sbx_error **err)
{
    const char *config = user_folder(arena, USER_CONFIG);
    const char *folder = config ? path_join(arena, config, "toolchains/") : NULL;
    strings names = {0};
    if (read_built_in(arena, recipes, err) < 0)
        return -1;
    if (folder)
        (void)dir_names(arena, AT_FDCWD, folder, &names);
    each (name, names) {
        cleanup_buf struct buf text = {0};
        const char *path = path_join(arena, folder, *name);
        if (!ends_with(*name, ".json"))
            continue;
        if (text_load(path, &text, err) < 0)
            return -1;
        if (recipes_parse(arena, buf_text(&text), recipes, err) < 0)
            return fail_context(err, "%s", path);
    }
    return 0;
}

static bool installed(const struct recipe *recipe)
{
    const strings *lists[] = {&recipe->programs, &recipe->caches, &recipe->git_identity};
    for (size_t i = 0; i < COUNT(lists); i++)
        each (path, *lists[i])
            if (access(*path, F_OK) == 0)
                return true;
    return false;
}

static int check_name(const recipe_list *recipes, const char *name, sbx_error **err)
{
    const struct recipe *recipe = find(recipes, name);
    const char *nearest = "auto";
    if (recipe && !installed(recipe))
        return fail(err, ENOENT,
                    "the toolchain '%s' is not installed where its recipe looks "
                    "(--toolchain auto takes what there is)",
                    name);
    if (recipe || equal(name, "auto"))
        return 0;
    each (other, *recipes)
        each (known, other->names)
            text_nearest(name, *known, &nearest);
    return fail(err, EINVAL, "unknown --toolchain '%s' (did you mean '%s'?)", name, nearest);
}

int recipes_select(struct arena *arena, const recipe_list *all, const strings *names,
                   recipe_list *chosen, sbx_error **err)
{
    each (name, *names)
        if (check_name(all, *name, err) < 0)
            return -1;
    each (recipe, *all) {
        bool wanted = strings_have(names, "auto");
        each (name, recipe->names)
            wanted |= strings_have(names, *name);
        if (wanted && installed(recipe))
            *vec_push(arena, chosen) = *recipe;
    }
    return 0;
}
