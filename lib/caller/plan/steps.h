/* The steps of making a plan, for this folder and the tiers. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "common/base/buf.h"
#include "common/host/route.h"

struct planner {
    struct arena *arena;
    const struct resolved_policy *resolved;
    const struct settings *settings;
    const struct tier *tier;
    struct plan *plan;
    sbx_error **err;
    strings tool_path; /* Folders of toolchains for PATH. */
    strings tool_variables;
    strings tool_secrets; /* Globs in toolchains to hide. */
};

static inline void add_mount(struct planner *planner, struct mount mount)
{
    plan_add_mount(planner->arena, planner->plan, mount);
}

static inline void add_shortfall(struct planner *planner, const char *text)
{
    strings_add(planner->arena, &planner->plan->degraded, text);
}

/* Adds a mount of the caller's file or folder `source`, which must be a real path. */
int add_callers_mount(struct planner *planner, const char *source, const char *target,
                      unsigned flags, enum mount_origin origin);
/* Refuses a `path`, which may be NULL, that a link in a writable mount has led out to `real`. */
int check_stays_inside(struct planner *planner, const char *path, const char *real,
                       const char *option);

int resolve_identity(struct resolved_policy *resolved, sbx_error **err);
int plan_user_mounts(struct planner *planner);
int plan_toolchains(struct planner *planner);
void plan_generated_files(struct planner *planner);
/* Sets `use`, and the duties that follow from it. */
void plan_set_use(struct plan *plan, enum sandbox_use use);
int plan_filter(struct planner *planner);
void plan_environment(struct planner *planner);
int plan_mounts(struct planner *planner);
int plan_masks(struct planner *planner);
/* masks.c: the host's path behind a path inside, or NULL. */
const char *path_behind(struct planner *planner, const char *path);
/* If the host's `path` is a link, adds to `hidden` each path inside that shows what it leads to. */
void hide_link_target(struct arena *arena, const struct plan *plan, const char *path,
                      strings *hidden);
/* Hides a relative glob in the host's `folder`, wherever a mount shows a match. */
int hide_in_host_folder(struct planner *planner, const char *folder, const char *pattern);
/* toolchains.c: hides every toolchain's secrets in the mounts that take them in. */
int plan_hidden_tool_secrets(struct planner *planner);
/* Refuses a route to something hidden that a folder in the sandbox's view has blocked. */
int check_route(struct planner *planner, const struct route *route);
/* searched.c: puts the host's present matches of each "**" glob into the plan. */
int plan_searched(struct planner *planner);
/* stores.c: hides the credential stores that the mounts take in. */
int plan_hidden_stores(struct planner *planner);
/* masks.c: adds a glob's matches on the host, those that cannot be seen, and their backups. */
int find_on_host(struct planner *planner, const char *pattern, strings *found);
