/* Finds the paths of a cow workspace that a sandbox's processes hold. */
#pragma once

#include "common/base/arena.h"

#include <sys/types.h>

struct held_path {
    const char *path; /* Relative to the workspace. */
    pid_t holder;
};

typedef VEC(struct held_path) held_path_list;

/*
 * The working directories, programs and open files of the descendants of `keeper`, and the folders
 * of their mapped files, sorted by path.
 */
held_path_list held_paths_list(struct arena *arena, const char *workspace, pid_t keeper);
