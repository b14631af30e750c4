/* The folders that a monitor's plan names. */
#pragma once

#include "common/base/path.h"
#include "common/plan/plan.h"

/* A volume that is a single file has no folder beside it, so its new content is staged here. */
#define MONITOR_STAGING MONITOR_FOLDER "/staging"

/* The folder of helper programs that newer releases of gVisor keep beside `runsc`. */
static inline const char *gvisor_programs(struct arena *arena, const char *runsc)
{
    return path_join(arena, path_parent(arena, runsc), "gvisor-bin");
}

/* The host's path of MONITOR_STAGING, or NULL if the plan has no use for one. */
static inline const char *guest_staging_folder(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (equal(mount->target, MONITOR_STAGING))
            return mount->source;
    return NULL;
}
