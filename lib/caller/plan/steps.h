/* The steps of making a plan, for this folder and the tiers. */
#pragma once

#include "caller/plan/planner.h"

/* identity.c */
int resolve_identity(struct resolved_policy *resolved, sbx_error **err);

/* uses.c: sets `use`, and the duties that follow from it. */
void plan_set_use(struct plan *plan, enum sandbox_use use);

/* mounts.c: all the mounts, through the three steps below. */
int plan_mounts(struct planner *planner);
int plan_user_mounts(struct planner *planner);
int plan_toolchains(struct planner *planner);
void plan_generated_files(struct planner *planner);

/* callers_path.c: `recipe` says what to hide in each folder that it shows. */
int plan_callers_path(struct planner *planner, const struct recipe *recipe);
/* secret_values.c */
int resolve_secrets(struct resolved_policy *resolved, sbx_error **err);
/* trusted_roots.c: the last also sets the secrets' placeholders. */
int resolve_roots(struct resolved_policy *resolved, sbx_error **err);
void plan_trust_files(struct planner *planner);
void plan_trust_variables(struct planner *planner);
/* lasting_caches.c */
void plan_lasting_caches(struct planner *planner);
/* devices.c */
int plan_given_devices(struct planner *planner);

/* git_user.c: writes the sandbox's system configuration, and beside it the files that it includes.
 */
#define GIT_SYSTEM_CONFIG "/etc/gitconfig"
int plan_git(struct planner *planner, const struct recipe *recipe);

/* user_mounts.c: adds a mount of the caller's file or folder `source`, which is a real path. */
int add_callers_mount(struct planner *planner, const char *source, const char *target,
                      unsigned flags, enum mount_origin origin);
/* Refuses a `path`, which may be NULL, that a link in a writable mount has led out to `real`. */
int check_stays_inside(struct planner *planner, const char *path, const char *real,
                       const char *option);

/* other_worktrees.c: it comes once the home and the operator's mounts are known. */
void plan_other_worktrees(struct planner *planner);

/* masks.c: all that is hidden or protected, with the two steps below. */
int plan_masks(struct planner *planner);
int plan_hidden_stores(struct planner *planner);
int plan_hidden_tool_secrets(struct planner *planner);

/* filter_parts.c */
int plan_filter(struct planner *planner);
/* foreign_ids.c */
program filter_for_foreign_ids(struct arena *arena, const struct identity *identity);
/* variables.c */
void plan_environment(struct planner *planner);
/* searched.c: puts the host's present matches of each "**" glob into the plan. */
int plan_searched(struct planner *planner);

/* writable_root.c: in place of the read-only root, once the other mounts are known. */
int plan_writable_root(struct planner *planner);
