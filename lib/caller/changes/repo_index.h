/* A work tree's index, and its files as the index and a commit describe them. */
#pragma once

#include "caller/changes/repo.h"

/* `folder` holds a work tree's HEAD and index: it is "", or "worktrees/NAME". */

/* Tells a change of entries from a refresh, on either side. Only the first is a conflict. */
void repo_index_settle(struct repo *repo, const char *folder);
/*
 * Keeps the host's index. That is a conflict if the command has staged what is neither in its
 * files nor among the `committed` ones.
 */
void repo_index_keep_hosts(struct repo *repo, const char *folder, const libgit_entries *committed);
/* Leaves to `git merge` each change in the work tree that the command has committed. */
void repo_index_leave_to_merge(struct repo *repo, const char *folder,
                               const libgit_entries *committed);
