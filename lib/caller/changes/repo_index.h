/* A work tree's index, and its files as the index and a commit describe them. */
#pragma once

#include "caller/changes/repo.h"

/* `folder` holds a work tree's HEAD and index: it is "", or "worktrees/NAME". */

/* Tells a change of entries from a refresh, on either side. Only the first is a conflict. */
void repo_index_settle(struct repo *repo, const char *folder);
/*
 * Keeps the host's index. That is a conflict if the command has staged what is neither in its
 * files nor in its commit, which may be NULL.
 */
void repo_index_keep_hosts(struct repo *repo, const char *folder, const char *commit);
int repo_index_read(struct repo *repo, int root, const char *folder, libgit_entries *entries);
/* The work tree's path in the workspace, or NULL if that is not known. */
const char *repo_index_work_tree(struct repo *repo, const char *folder);
const struct libgit_entry *repo_index_find(const libgit_entries *entries, const char *path);
/* Whether the file at `path` in one layer is what the entry, which may be NULL, describes. */
bool repo_index_matches_file(struct repo *repo, const struct libgit_entry *entry, int root,
                             const char *path);
