/* Makes, sets, reads and removes a sandbox's cgroups, in either version. */
#pragma once

#include "keeper/limits/limiter.h"

/* The group that holds the keeper's lock. In cgroup v2 it is the only one. */
#define FIRST_GROUP ((enum controller)0)

/* Makes a group under each of the first `count` parents. Shared hierarchies share a group. */
int groups_create(struct limiter *limiter, size_t count, sbx_error **err);
/* Moves a process into the groups, if there are any. */
int groups_admit(const struct limiter *limiter, pid_t pid);
void groups_remove(struct limiter *limiter);
/* Removes the groups of keepers that were killed. */
void groups_sweep(const struct placement *placement);

/* Writes a number to a file of a group. */
int group_set(const struct limiter *limiter, enum controller which, const char *file,
              uint64_t value, sbx_error **err);
/* Sets the plan's process limit, if it has one. */
int group_limit_pids(const struct limiter *limiter, enum controller which, sbx_error **err);
/* The number after `key` in a file of a group, or 0. */
uint64_t group_get(struct limiter *limiter, enum controller which, const char *file,
                   const char *key);
/* The number in `usage_file`, less the cache of files on disk, which the kernel can take back. */
uint64_t group_memory_held(struct limiter *limiter, enum controller which, const char *usage_file);
/* Forbids swap by writing `value` to `file`, or says that this kernel cannot. */
int group_forbid_swap(struct limiter *limiter, const char *file, uint64_t value, sbx_error **err);
/* Shows a folder read-only at `target`, for the runtimes that size themselves by it. */
void group_show(struct limiter *limiter, const char *folder, const char *target);
const char *group_path(const struct limiter *limiter, enum controller which);
