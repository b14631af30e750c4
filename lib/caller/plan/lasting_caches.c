/* Chooses the caches that last as long as their pool: see caller/run/shared_caches.h. */
#include "caller/plan/steps.h"
#include "common/data/data.h"

/* In a home that is kept, or where the operator mounts something, nothing needs to be added. */
static bool would_be_thrown_away(const struct plan *plan, const char *path)
{
    const struct mount *around = plan_mount_at(plan, path);
    if (!around || around->kind != MOUNT_TMPFS || around->origin != ORIGIN_SBX)
        return false;
    each (mount, plan->mounts)
        if (path_below(mount->target, path))
            return false;
    return true;
}

void plan_lasting_caches(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (!planner->resolved->keeps_caches)
        return;
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_CACHE)
            mount->flags |= MOUNT_LASTING;
    each_line (line, planner->arena, data_caches) {
        const char *path = path_join(planner->arena, plan->home, line);
        if (would_be_thrown_away(plan, path))
            add_mount(planner,
                      (struct mount){.kind = MOUNT_CACHE,
                                     .flags = MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_LASTING,
                                     .target = path});
    }
}
