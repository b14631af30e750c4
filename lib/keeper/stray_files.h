/*
 * Notices files that a command puts beside the workspace, as `git worktree add ../x` does.
 *
 * Where the workspace lies in the home or in /tmp, the folder around it is writable and has the
 * host's path, but is in memory. So such a write succeeds, and is thrown away with the sandbox.
 */
#pragma once

#include "keeper/limits/limiter.h"

/* How many names commands have added beside the workspace. */
size_t stray_files_count(const struct limiter *limiter);
