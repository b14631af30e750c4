/* Makes the file system of one mount of the plan, and attaches it. */
#pragma once

#include "init/init.h"

/* The root that is being built. */
struct root {
    struct inside *inside;
    int fd;
    VEC(int) folders; /* Each tmpfs of the plan, in order. */
};

/*
 * Mounts on `name` in `parent`, which must exist, and returns the top of the new mount. On failure
 * it sets *err only if the keeper has said why; otherwise errno does.
 */
int attach_mount(struct root *root, const struct mount *mount, int parent, const char *name,
                 sbx_error **err);
