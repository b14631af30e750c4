/* Git configuration that lies in a mounted folder, where git inside reads it for itself. */
#pragma once

#include "caller/plan/git_rules.h"
#include "caller/plan/planner.h"

/*
 * Passes in an identity that the host's `file` includes, and reports what else it would miss.
 * Adds the names of its filters to `filters`.
 */
int git_follow_exposed(struct planner *planner, const git_rules *rules, const char *file,
                       strings *filters);
/* The same for the workspace's repository, with its hooks. */
int git_follow_repository(struct planner *planner, const git_rules *rules, strings *filters);
