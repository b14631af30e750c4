/* The steps of making a plan. Only this folder uses them. */
#pragma once

#include "base/buf.h"
#include "plan/basis.h"

struct planner {
    struct arena *arena;
    const struct basis *basis;
    const struct settings *settings;
    struct plan *plan;
    sbx_error **err;
    strings tool_path; /* Folders of toolchains for PATH. */
    strings tool_variables;
};

/* Adds a mount, in place of an earlier one with the same target. */
void add_mount(struct planner *planner, struct mount mount);
/* Adds a mount of the caller's file or folder `source`, which must be a real path. */
int add_callers_mount(struct planner *planner, const char *source, const char *target,
                      unsigned flags, const char *option);
/* Reads a file of the other root, following its links within it. */
int root_read(const char *root, const char *path, struct buf *out);

int resolve_identity(struct basis *basis, sbx_error **err);
int plan_user_mounts(struct planner *planner);
int plan_toolchains(struct planner *planner);
void plan_generated_files(struct planner *planner);
int plan_root(struct planner *planner);
int plan_masks(struct planner *planner);
/* Recasts the mounts as plain permissions on the host's own tree. */
int plan_without_mounts(struct planner *planner);
