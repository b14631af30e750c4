/* Where the bridge stages the new content of a volume that is a single file. */
#pragma once

#include "common/plan/plan.h"

/* Such a volume has no folder beside it that the bridge could write to. */
#define MONITOR_STAGING MONITOR_FOLDER "/staging"

/* The host's path of MONITOR_STAGING, or NULL if the plan has no use for one. */
static inline const char *guest_staging_folder(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (equal(mount->target, MONITOR_STAGING))
            return mount->source;
    return NULL;
}
