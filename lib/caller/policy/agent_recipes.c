/* Reads the recipes of agents. */
#include "caller/policy/agent_recipes.h"

#include "caller/policy/docker_mounts.h"
#include "caller/policy/recipes.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/data/data.h"

enum { AGENTS_VERSION = 1 };

/* Leaves *text as it is if the member is absent. */
static int read_text(struct arena *arena, json_object *object, const char *key, const char **text,
                     sbx_error **err)
{
    json_object *value = json_member(object, key);
    if (!value)
        return 0;
    if (!json_text(value))
        return fail(err, EINVAL, "\"%s\" must be a string", key);
    *text = arena_copy(arena, json_text(value));
    return 0;
}

static int read_key(struct arena *arena, json_object *object, struct agent_key *key,
                    sbx_error **err)
{
    if (json_check_keys(object, WORDS("env", "host", "url"), err) < 0)
        return -1;
    if (read_text(arena, object, "env", &key->variable, err) < 0)
        return -1;
    if (read_text(arena, object, "host", &key->host, err) < 0)
        return -1;
    if (read_text(arena, object, "url", &key->url_variable, err) < 0)
        return -1;
    if (!key->variable || !key->host)
        return fail(err, EINVAL, "a key needs \"env\" and \"host\"");
    return 0;
}

static int read_keys(struct arena *arena, json_object *object, struct agent_recipe *recipe,
                     sbx_error **err)
{
    json_object *list = json_member(object, "keys");
    if (list && !json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "\"keys\" must be a list");
    each_json (item, list)
        if (read_key(arena, item, vec_push(arena, &recipe->keys), err) < 0)
            return fail_context(err, "keys[%zu]", item_at);
    return 0;
}

static int read_options(struct arena *arena, json_object *object, struct agent_recipe *recipe,
                        sbx_error **err)
{
    json_object *policy = json_member(object, "policy");
    recipe->options = "{}";
    if (!policy)
        return 0;
    if (!json_object_is_type(policy, json_type_object))
        return fail(err, EINVAL, "\"policy\" must be an object with the keys of a policy file");
    if (json_member(policy, "agent"))
        return fail(err, EINVAL, "a recipe cannot name another agent");
    cleanup_free char *text = json_print(policy, false);
    if (!text)
        return fail_memory(err);
    recipe->options = arena_copy(arena, text);
    return 0;
}

static int read_agent(struct arena *arena, json_object *object, struct agent_recipe *recipe,
                      sbx_error **err)
{
    const char *const *keys = WORDS("name", "program", "path", "install", "keys", "policy");
    if (json_check_keys(object, keys, err) < 0)
        return -1;
    if (read_text(arena, object, "name", &recipe->name, err) < 0)
        return -1;
    /* The name becomes that of the agent's home. */
    if (!recipe->name || !is_volume_name(recipe->name))
        return fail(err, EINVAL, "\"name\" must be letters, digits, dots, dashes and underscores");
    if (json_strings(arena, object, "program", &recipe->program, err) < 0)
        return -1;
    if (!recipe->program.count)
        return fail(err, EINVAL, "the recipe has no \"program\"");
    if (after(recipe->program.items[0], "~/"))
        return fail(
            err, EINVAL,
            "\"program\" cannot start with ~/ (give its name, and its folder under \"path\")");
    if (recipes_read_paths(arena, object, "path", &recipe->path, &(strings){0}, err) < 0)
        return -1;
    if (read_text(arena, object, "install", &recipe->install, err) < 0)
        return -1;
    if (read_keys(arena, object, recipe, err) < 0)
        return -1;
    return read_options(arena, object, recipe, err);
}

static struct agent_recipe *find(const agent_recipe_list *recipes, const char *name)
{
    each (recipe, *recipes)
        if (equal(recipe->name, name))
            return recipe;
    return NULL;
}

int agent_recipes_parse(struct arena *arena, const char *text, const char *file,
                        agent_recipe_list *recipes, sbx_error **err)
{
    cleanup_json json_object *root = json_parse(text, err);
    if (!root)
        return -1;
    if (json_check_keys(root, WORDS("version", "agents"), err) < 0)
        return -1;
    if (json_check_version(root, AGENTS_VERSION, err) < 0)
        return -1;
    json_object *list = json_member(root, "agents");
    if (!json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "\"agents\" must be a list of recipes");
    each_json (item, list) {
        struct agent_recipe recipe = {.file = file};
        if (read_agent(arena, item, &recipe, err) < 0)
            return fail_context(err, "agents[%zu]", item_at);
        struct agent_recipe *place = find(recipes, recipe.name);
        if (!place)
            place = vec_push(arena, recipes);
        *place = recipe;
    }
    return 0;
}

static int load_all(struct arena *arena, agent_recipe_list *recipes, sbx_error **err)
{
    if (agent_recipes_parse(arena, data_agents, NULL, recipes, err) < 0)
        return -1;
    strings files = recipes_user_files(arena, "agents/");
    each (file, files) {
        cleanup_buf struct buf text = {0};
        if (text_load(*file, &text, err) < 0)
            return -1;
        if (agent_recipes_parse(arena, buf_text(&text), *file, recipes, err) < 0)
            return fail_context(err, "%s", *file);
    }
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

int agent_recipe_find(struct arena *arena, const char *name, struct agent_recipe *recipe,
                      sbx_error **err)
{
    agent_recipe_list recipes = {0};
    if (load_all(arena, &recipes, err) < 0)
        return -1;
    const struct agent_recipe *found = find(&recipes, name);
    if (found) {
        *recipe = *found;
        return 0;
    }
    cleanup_buf struct buf names = {0};
    each (known, recipes)
        buf_printf(&names, "%s, ", known->name);
    return fail(err, EINVAL, "unknown agent '%s' (expected %sor one of your own in %s)", name,
                buf_text(&names), "~/.config/libsandbox/agents");
}
