/* The command's files, when the host's HEAD stays and its commit comes with a merge. */
#pragma once

#include "caller/changes/repo_comparison.h"

/* Gives each change in the work tree the outcome that keeps it out of the way of `git merge`. */
void repo_work_tree_settle(const struct comparison *comparison);
