/* The environment that commands start with. */
#include "caller/plan/steps.h"
#include "common/plan/environment.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void set_all(struct planner *planner, const strings *variables)
{
    each (variable, *variables)
        environment_add(planner->arena, &planner->plan->environment, *variable);
    environment_drop_repeats(planner->arena, &planner->plan->environment);
}

static void put_tools_on_path(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const char *usual_path = environment_get(&planner->plan->environment, "PATH");
    strings usual = strings_split(arena, text_or(usual_path, ""), ':');
    const strings *sources[] = {&planner->callers_path, &planner->tool_path, &usual};
    strings folders = {0};
    const char *path = NULL;
    for (size_t i = 0; i < COUNT(sources); i++)
        each (folder, *sources[i])
            strings_add_once(arena, &folders, *folder);
    each (folder, folders)
        path = path ? arena_printf(arena, "%s:%s", path, *folder) : *folder;
    set_in_environment(planner, "PATH", text_or(path, ""));
}

/* NixOS and Guix have no programs in /usr, and reach their store through links that are not shown.
 */
static void find_store_folders(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    if (resolved->root || planner->tier->has_own_root || planner->callers_path.count)
        return;
    if (!plan_mount_at(planner->plan, "/nix/store") && !plan_mount_at(planner->plan, "/gnu/store"))
        return;
    strings folders = strings_split(planner->arena, text_or(resolved->caller_path, ""), ':');
    each (folder, folders) {
        const char *real = path_real(planner->arena, *folder);
        if (real && (path_below(real, "/nix/store") || path_below(real, "/gnu/store")))
            strings_add_once(planner->arena, &planner->tool_path, real);
    }
}

/* Each source outranks those before it: sbx, the image, the toolchains, the operator. */
void plan_environment(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    set_in_environment(planner, "PATH", DEFAULT_PATH);
    set_in_environment(planner, "HOME", planner->plan->home);
    set_in_environment(planner, "USER", resolved->user_name);
    set_in_environment(planner, "LANG", "C.UTF-8");
    set_in_environment(planner, "TERM", text_or(getenv("TERM"), "dumb"));
    set_all(planner, &resolved->image.environment);
    find_store_folders(planner);
    put_tools_on_path(planner);
    set_all(planner, &planner->tool_variables);
    set_all(planner, &resolved->variables);
    plan_trust_variables(planner);
}
