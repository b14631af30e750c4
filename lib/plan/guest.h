/* What the keeper and the bridge need to know of a monitor's plan. */
#pragma once

#include "plan/plan.h"

/* A volume that is a single file has no folder beside it, so its new content is staged here. */
#define MONITOR_STAGING MONITOR_FOLDER "/staging"

/* The host's path of MONITOR_STAGING, or NULL if the plan has no use for one. */
static inline const char *guest_staging_folder(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (equal(mount->target, MONITOR_STAGING))
            return mount->source;
    return NULL;
}
