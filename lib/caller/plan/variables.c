/* The environment that commands start with. */
#include "caller/plan/steps.h"
#include "common/plan/environment.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void set(struct planner *planner, const char *name, const char *value)
{
    environment_set(planner->arena, &planner->plan->environment,
                    arena_printf(planner->arena, "%s=%s", name, value));
}

static void set_all(struct planner *planner, const strings *variables)
{
    each (variable, *variables)
        environment_add(planner->arena, &planner->plan->environment, *variable);
    environment_drop_repeats(planner->arena, &planner->plan->environment);
}

static void put_tools_on_path(struct planner *planner)
{
    const char *path = environment_get(&planner->plan->environment, "PATH");
    if (!planner->tool_path.count)
        return;
    for (size_t i = planner->tool_path.count; i > 0; i--)
        path = arena_printf(planner->arena, "%s:%s", planner->tool_path.items[i - 1], path);
    set(planner, "PATH", path);
}

/* Each source outranks those before it: sbx, the image, the toolchains, the operator. */
void plan_environment(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    set(planner, "PATH", DEFAULT_PATH);
    set(planner, "HOME", planner->plan->home);
    set(planner, "USER", resolved->user_name);
    set(planner, "LANG", "C.UTF-8");
    set(planner, "TERM", text_or(getenv("TERM"), "dumb"));
    set_all(planner, &resolved->image.environment);
    put_tools_on_path(planner);
    set_all(planner, &planner->tool_variables);
    set_all(planner, &resolved->variables);
}
