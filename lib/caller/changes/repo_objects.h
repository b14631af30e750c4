/* The objects of a repository. `apply` only ever adds to them. */
#pragma once

#include "caller/changes/repo.h"

/* Settles the changes below `objects`, and opens the two stores. */
void repo_objects_open(struct repo *repo);
void repo_objects_close(struct repo *repo);
/* False if the host may have pruned something that this object of the command's needs. */
bool repo_objects_are_complete(struct repo *repo, const char *id);
/* The newest commit that both descend from, or NULL. */
const char *repo_objects_merge_base(struct repo *repo, const char *first, const char *second);
/* Lists a commit's files by path, as an index would. */
int repo_objects_list_files(struct repo *repo, const char *commit, libgit_entries *files);
