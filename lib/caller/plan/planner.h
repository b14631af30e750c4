/* What each step of making a plan works with. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "common/plan/environment.h"

struct planner {
    struct arena *arena;
    const struct resolved_policy *resolved;
    const struct settings *settings;
    const struct tier *tier;
    struct plan *plan;
    sbx_error **err;
    strings tool_path; /* Folders of toolchains for PATH. */
    strings
        callers_path;    /* The folders of the caller's own PATH that are shown. They come first. */
    recipe_list recipes; /* Those to show. */
    strings tool_variables;
    strings tool_secrets; /* Globs in toolchains to hide. */
    strings git_configs;  /* The user's own, where they lie in a mount. The host obeys them. */
};

static inline void add_mount(struct planner *planner, struct mount mount)
{
    plan_add_mount(planner->arena, planner->plan, mount);
}

static inline void add_shortfall(struct planner *planner, const char *text)
{
    strings_add(planner->arena, &planner->plan->degraded, text);
}

/* Whether the operator named it: the workspace, a volume or a kept home. */
static inline bool is_operators_mount(const struct mount *mount)
{
    if (mount->origin == ORIGIN_SBX || mount->origin == ORIGIN_TOOLCHAIN)
        return false;
    return mount->flags & MOUNT_CALLERS;
}

static inline void set_in_environment(struct planner *planner, const char *name, const char *value)
{
    environment_set(planner->arena, &planner->plan->environment,
                    arena_printf(planner->arena, "%s=%s", name, value));
}
