/* Reconciles what the command and the host have each done in the workspace's git repositories. */
#pragma once

#include "caller/changes/survey.h"
#include "common/git/libgit.h"

/* Sets each change's outcome, and adds the survey's new refs and notes. It writes nothing. */
int repo_merge_all(struct survey *survey, const struct changes *changes, struct libgit *git,
                   sbx_error **err);
