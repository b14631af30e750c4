/*
 * Notices files that a command puts around the workspace or in the home, as `git worktree add ../x`
 * and `mv notes ~` do.
 *
 * The home is writable, but is in memory. So are the folders above a workspace that lies in the
 * home or in /tmp. Such a write succeeds, and is thrown away with the sandbox.
 */
#pragma once

#include "keeper/limits/limiter.h"

/* When one of the names that commands have added there last changed, or 0 if there is none. */
uint64_t stray_files_newest(const struct limiter *limiter);
