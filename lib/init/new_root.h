/* Builds the sandbox's root from the plan's list of mounts. */
#pragma once

#include "init/attach.h"

/* Starts an empty root, on top of the old one, whose paths stay reachable. */
int root_begin(struct root *root, sbx_error **err);
int root_add_planned(struct root *root, sbx_error **err);
int root_add(struct root *root, const struct mount *mount, sbx_error **err);
/* Makes it read-only, enters it, and lets go of the host's. */
int root_enter(struct root *root, sbx_error **err);
