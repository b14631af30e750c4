/* Steps that take rights away from init, and so from every command. */
#pragma once

#include "init/init.h"

/* Switches to these ids, as the current user namespace numbers them. */
int become(uid_t uid, gid_t gid, sbx_error **err);
/* Waits for the keeper's limits, and enters its groups. *limits lives in init's arena. */
int join_limits(struct inside *inside, struct limits_inside *limits, sbx_error **err);
/* Narrows init to as many CPUs as the plan shows, and lists them as sysfs would. */
const char *choose_cpus(struct inside *inside);
/* The last step, taken when the first command arrives: no capability, no new privilege, Landlock.
 */
int seal(struct inside *inside, sbx_error **err);
