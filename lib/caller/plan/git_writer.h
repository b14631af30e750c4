/* Writes git configuration files for a sandbox. */
#pragma once

#include "caller/plan/planner.h"
#include "common/host/git.h"

void git_put_setting(struct buf *config, struct git_setting setting);
/* Only the last name and e-mail among `settings`. */
void git_put_identity(struct buf *config, const git_settings *settings);
int git_add_config(struct planner *planner, const char *target, const struct buf *config);
