/* Which paths of a workspace belong to a repository's own folder. */
#pragma once

/* What follows the last ".git" among the names of a path ("" or "/rest"), or NULL. */
const char *git_folder_rest(const char *path);
