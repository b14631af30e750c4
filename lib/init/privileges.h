/* Steps that take rights away from init, and so from every command. */
#pragma once

#include "init/init.h"

/* Switches to these ids, as the current user namespace numbers them. */
int become(uid_t uid, gid_t gid, sbx_error **err);
/* Waits until the keeper has written init's id maps, and becomes the plan's user. */
int take_mapped_identity(struct inside *inside, sbx_error **err);
/* Waits for the keeper's limits, and enters its groups. *limits lives in init's arena. */
int join_limits(struct inside *inside, struct limits_inside *limits, sbx_error **err);
/* No capability, no new privilege, and no tracing by a command. */
int drop_rights(struct inside *inside, sbx_error **err);
/* The last step before a command runs: that, unless it is done, and Landlock. */
int seal(struct inside *inside, sbx_error **err);
