/* Mounts that hide paths or keep them read-only, laid over a finished root. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* The paths at which a mask lies. */
struct mask_list {
    struct arena *arena;
    strings paths;
};

/*
 * Needs CAP_SYS_ADMIN in the sandbox. What is guarded already is left, so it can be repeated.
 * `hidden` is as in a plan, and `masks` may be NULL.
 */
int guards_apply(const strings *read_only, const strings *hidden, struct mask_list *masks,
                 sbx_error **err);
/* Hides one path, if it exists. */
int guard_hide(const char *path, sbx_error **err);
/* Makes one path read-only, if it exists. */
int guard_read_only(const char *path, sbx_error **err);
/* Whether a path leads to a mask, or into one. */
bool guards_hide(const char *path);
