/* Git configuration that lies in a mounted folder, where git inside reads it for itself. */
#pragma once

#include "caller/plan/git_rules.h"
#include "caller/plan/planner.h"

/* Passes in an identity that the host's `file` includes, and reports what else it would miss. */
int git_follow_exposed(struct planner *planner, const git_rules *rules, const char *file);
/* The same for the configuration of the workspace's repository. */
int git_follow_repository(struct planner *planner, const git_rules *rules);
