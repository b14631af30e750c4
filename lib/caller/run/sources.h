/*
 * A mount holds on to the file that it was made from, not to its name. When the host replaces that
 * file, a session would go on with the old one, and its caller would not know.
 */
#pragma once

#include "caller/plan/resolved_policy.h"

struct source {
    const char *path;
    dev_t device;
    ino_t inode;
    bool is_folder;
};

typedef VEC(struct source) source_list;

/* The workspace, the home and the volumes, as they are now. */
source_list sources_look(struct arena *arena, const struct resolved_policy *resolved);
/* Fails if a folder has been replaced since. For any other file, it adds to `notes`. */
int sources_check(const source_list *sources, struct arena *arena, strings *notes, sbx_error **err);
