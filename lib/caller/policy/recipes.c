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
    if (after(text, "~/"))
        return path_join(arena, text_or(user_home(arena), "/nonexistent"), text + 1);
    const char *inner = after(text, "${");
    if (!inner)
        return text;
    const char *name_end = strstr(inner, ":-");
    if (!name_end)
        return text;
    const char *fallback = name_end + strlen(":-");
    const char *brace = strrchr(fallback, '}');
    if (!brace)
        return text;

    const char *name = arena_slice(arena, inner, (size_t)(name_end - inner));
    const char *value = secure_getenv(name);
    if (value && *value == '/')
        strings_add_once(arena, passed, name);
    else
        value = expand(arena, arena_slice(arena, fallback, (size_t)(brace - fallback)), passed);
    return arena_printf(arena, "%s%s", value, brace + 1);
}

int recipes_read_paths(struct arena *arena, json_object *object, const char *key, strings *paths,
                       strings *passed, sbx_error **err)
{
    if (json_strings(arena, object, key, paths, err) < 0)
        return -1;
    each (path, *paths) {
        const char *expanded = expand(arena, *path, passed);
        /* A relative pattern stays relative: it holds in each of the recipe's folders. */
        if (equal(key, "hide") && !strchr("/~$", **path))
            continue;
        if (*expanded != '/')
            return fail(err, EINVAL, "\"%s\": \"%s\" must start with /, ~/ or ${NAME:-DEFAULT}",
                        key, *path);
        *path = path_clean(arena, "/", expanded);
    }
    return 0;
}

static int read_path_lists(struct arena *arena, json_object *object, struct recipe *recipe,
                           sbx_error **err)
{
    /* Git's configuration is read outside the sandbox, so its variables need not be passed in. */
    strings not_passed = {0};
    const struct {
        const char *key;
        strings *paths;
        strings *passed;
    } lists[] = {
        {"programs", &recipe->programs, &recipe->env},
        {"caches", &recipe->caches, &recipe->env},
        {"settings", &recipe->settings, &recipe->env},
        {"hide", &recipe->hide, &recipe->env},
        {"path", &recipe->path, &recipe->env},
        {"git-identity", &recipe->git_identity, &not_passed},
    };
    for (size_t i = 0; i < COUNT(lists); i++)
        if (recipes_read_paths(arena, object, lists[i].key, lists[i].paths, lists[i].passed, err) <
            0)
            return -1;
    return 0;
}

static int read_variables(struct arena *arena, json_object *object, strings *env, sbx_error **err)
{
    strings variables = {0};
    if (json_strings(arena, object, "env", &variables, err) < 0)
        return -1;
    each (variable, variables) {
        const char *sign = strchr(*variable, '=');
        if (sign) {
            int name_length = (int)(sign - *variable);
            const char *value = expand(arena, sign + 1, env);
            *variable = arena_printf(arena, "%.*s=%s", name_length, *variable, value);
        }
        strings_add(arena, env, *variable);
    }
    return 0;
}

static bool variable_is_true(const char *name)
{
    return index_of(WORDS("", "0", "false", "no", "off"), text_or(secure_getenv(name), "")) < 0;
}

static struct git_sources find_git_sources(struct arena *arena)
{
    strings unused = {0};
    struct git_sources sources = {.folder =
                                      expand(arena, "${XDG_CONFIG_HOME:-~/.config}/git", &unused)};
    strings *configs = &sources.configs;
    if (!variable_is_true("GIT_CONFIG_NOSYSTEM"))
        strings_add(arena, configs, expand(arena, "${GIT_CONFIG_SYSTEM:-/etc/gitconfig}", &unused));
    if (!secure_getenv("GIT_CONFIG_GLOBAL"))
        strings_add(arena, configs, path_join(arena, sources.folder, "config"));
    strings_add(arena, configs, expand(arena, "${GIT_CONFIG_GLOBAL:-~/.gitconfig}", &unused));
    return sources;
}

static int read_switch(json_object *object, const char *key, bool *is_on, sbx_error **err)
{
    json_object *value = json_member(object, key);
    if (value && !json_object_is_type(value, json_type_boolean))
        return fail(err, EINVAL, "\"%s\" must be true or false", key);
    *is_on = value && json_object_get_boolean(value);
    return 0;
}

static int read_switches(struct arena *arena, json_object *object, struct recipe *recipe,
                         sbx_error **err)
{
    bool has_git_settings;
    if (read_switch(object, "git-settings", &has_git_settings, err) < 0)
        return -1;
    if (has_git_settings)
        recipe->git = find_git_sources(arena);
    return read_switch(object, "follow-path", &recipe->follows_path, err);
}

static int read_recipe(struct arena *arena, json_object *object, struct recipe *recipe,
                       sbx_error **err)
{
    const char *const *keys = WORDS("names", "programs", "caches", "hide", "path", "env",
                                    "git-identity", "git-settings", "settings", "follow-path");
    if (json_check_keys(object, keys, err) < 0)
        return -1;
    if (json_strings(arena, object, "names", &recipe->names, err) < 0)
        return -1;
    if (read_path_lists(arena, object, recipe, err) < 0)
        return -1;
    if (read_variables(arena, object, &recipe->env, err) < 0)
        return -1;
    if (read_switches(arena, object, recipe, err) < 0)
        return -1;
    if (recipe->names.count == 0)
        return fail(err, EINVAL, "the recipe has no \"names\"");
    return 0;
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
    if (json_check_keys(root, WORDS("version", "toolchains"), err) < 0)
        return -1;
    if (json_check_version(root, RECIPE_VERSION, err) < 0)
        return -1;
    json_object *list = json_member(root, "toolchains");
    if (!json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "\"toolchains\" must be a list of recipes");
    each_json (item, list) {
        struct recipe recipe = {0};
        if (read_recipe(arena, item, &recipe, err) < 0)
            return fail_context(err, "toolchains[%zu]", item_at);
        struct recipe *place = find(recipes, recipe.names.items[0]);
        if (!place)
            place = vec_push(arena, recipes);
        *place = recipe;
    }
    return 0;
}

int recipes_parse(struct arena *arena, const char *text, recipe_list *recipes, sbx_error **err)
{
    cleanup_json json_object *root = json_parse(text, err);
    if (!root)
        return -1;
    return read_recipes(arena, root, recipes, err);
}

/* Every start with a workspace waits for this, so it skips the checks that a user's file gets. */
static int read_built_in(struct arena *arena, recipe_list *recipes, sbx_error **err)
{
    cleanup_json json_object *root = json_tokener_parse(data_toolchains);
    if (!root)
        return fail_memory(err);
    return read_recipes(arena, root, recipes, err);
}

static int read_user_file(struct arena *arena, const char *path, recipe_list *recipes,
                          sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    if (text_load(path, &text, err) < 0)
        return -1;
    if (recipes_parse(arena, buf_text(&text), recipes, err) < 0)
        return fail_context(err, "%s", path);
    return 0;
}

strings recipes_user_files(struct arena *arena, const char *kind)
{
    const char *config = user_folder(arena, USER_CONFIG);
    strings files = {0};
    if (!config)
        return files;
    const char *folder = path_join(arena, config, kind);
    strings names = {0};
    (void)dir_names(arena, AT_FDCWD, folder, &names);
    each (name, names)
        if (ends_with(*name, ".json"))
            strings_add(arena, &files, path_join(arena, folder, *name));
    return files;
}

int recipes_load(struct arena *arena, recipe_list *recipes, sbx_error **err)
{
    if (read_built_in(arena, recipes, err) < 0)
        return -1;
    strings files = recipes_user_files(arena, "toolchains/");
    each (file, files)
        if (read_user_file(arena, *file, recipes, err) < 0)
            return -1;
    return 0;
}

static bool installed(const struct recipe *recipe)
{
    const strings *lists[] = {&recipe->programs, &recipe->caches, &recipe->git_identity,
                              &recipe->git.configs};
    if (recipe->follows_path)
        return true;
    for (size_t i = 0; i < COUNT(lists); i++)
        each (path, *lists[i])
            if (file_permits(*path, F_OK))
                return true;
    return recipe->git.folder && is_folder(recipe->git.folder);
}

static int check_name(const recipe_list *recipes, const char *name, sbx_error **err)
{
    const struct recipe *recipe = find(recipes, name);
    const char *nearest = "auto";
    if (*name == '/' && !is_folder(name))
        return fail(err, ENOENT, "%s is not a folder (check --toolchain)", name);
    if (*name == '/')
        return 0;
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

static bool is_wanted(const struct recipe *recipe, const strings *wanted)
{
    each (name, recipe->names)
        if (strings_have(wanted, *name))
            return true;
    return strings_have(wanted, "auto");
}

int recipes_select(struct arena *arena, const recipe_list *all, const strings *names,
                   recipe_list *chosen, sbx_error **err)
{
    each (name, *names)
        if (check_name(all, *name, err) < 0)
            return -1;
    each (recipe, *all)
        if (is_wanted(recipe, names) && installed(recipe))
            *vec_push(arena, chosen) = *recipe;
    const struct recipe *path = find(all, "path");
    each (name, *names) {
        if (**name != '/' || !path)
            continue;
        struct recipe *of_folder = vec_push(arena, chosen);
        *of_folder = (struct recipe){
            .names = path->names, .hide = path->hide, .follows_path = true, .folder = *name};
    }
    return 0;
}
