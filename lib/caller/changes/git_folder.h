/* Which paths of a workspace belong to a repository's own folder. */
#pragma once

#include <stdbool.h>

/* What follows the last ".git" among the names of a path ("" or "/rest"), or NULL. */
const char *git_folder_rest(const char *path);
/* Whether git gives that name to a lock, which it removes or renames when it is done. */
bool git_folder_is_lock(const char *path);
bool git_folder_is_index(const char *path);
