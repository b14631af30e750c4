/*
 * Notices files that a command puts beside the workspace, as `git worktree add ../x` does.
 *
 * Where the workspace lies in the home or in /tmp, the folder around it is writable and has the
 * host's path, but is in memory. So such a write succeeds, and is thrown away with the sandbox.
 */
#pragma once

#include "keeper/limits/limiter.h"

/* When one of the names that commands have added there last changed, or 0 if there is none. */
uint64_t stray_files_newest(const struct limiter *limiter);
