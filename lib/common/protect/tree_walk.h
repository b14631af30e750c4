/* Visits every file below a folder, in the search for paths to hide. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

/* `folder` is the path of the folder that holds `name`. It may be longer than PATH_MAX. */
typedef int entry_function(void *context, const struct buf *folder, const char *name);

/*
 * Calls `visit` for each entry at any depth below `top`, and stops if that returns -1. It follows
 * no link except `top` itself, and does not enter the folders in `skipped`.
 */
int tree_walk(struct arena *arena, const char *top, const strings *skipped, entry_function *visit,
              void *context, sbx_error **err);

/* After `folder` failed to open: returns 0 if errno says that a search may skip it, else fails. */
int tree_walk_check_skip(struct arena *arena, const char *folder, sbx_error **err);
