/* The workspace, its repository, and volumes. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/git.h"

int add_callers_mount(struct planner *planner, const char *source, const char *target,
                      unsigned flags, enum mount_origin origin)
{
    struct stat status;
    if (stat(source, &status) < 0) {
        error_set_errno(planner->err, "cannot mount %s", source);
        return fail_advice(planner->err, "check %s", origin_option(origin));
    }
    if (S_ISDIR(status.st_mode))
        flags |= MOUNT_IS_FOLDER;
    if (S_ISSOCK(status.st_mode))
        flags |= MOUNT_SOCKET;
    flags |= S_ISCHR(status.st_mode) ? MOUNT_DEVICE : MOUNT_CALLERS;
    add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                      .flags = flags,
                                      .source = source,
                                      .target = target,
                                      .origin = origin});
    return 0;
}

/* A linked worktree or a submodule keeps its repository elsewhere, and git needs that too. */
static int add_repository(struct planner *planner, bool writable)
{
    const char *repository = git_outer_repository(planner->arena, planner->resolved->workspace);
    if (!repository)
        return 0;
    return add_callers_mount(planner, repository, repository,
                             writable ? MOUNT_WRITABLE | MOUNT_PROJECT : 0, ORIGIN_WORKSPACE);
}

static int add_workspace(struct planner *planner)
{
    const struct resolved_policy *resolved = planner->resolved;
    enum workspace_mode mode = planner->settings->workspace_mode;
    const char *folder = resolved->workspace;
    /* At its own path, / would replace the whole root. */
    planner->plan->workspace = equal(folder, "/") ? "/workspace" : folder;
    const char *targets[] = {planner->plan->workspace, "/workspace"};
    for (size_t i = 0; i < (path_within(folder, "/workspace") ? 1 : COUNT(targets)); i++) {
        if (mode == WORKSPACE_COW)
            add_mount(planner, (struct mount){
                                   .kind = MOUNT_BIND,
                                   .flags = MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS |
                                            MOUNT_OVERLAID | MOUNT_OURS,
                                   .source = path_join(planner->arena, resolved->changes, "merged"),
                                   .target = targets[i],
                                   .text = folder,
                                   .origin = ORIGIN_WORKSPACE});
        else if (add_callers_mount(planner, folder, targets[i],
                                   mode == WORKSPACE_RW ? MOUNT_WRITABLE | MOUNT_PROJECT : 0,
                                   ORIGIN_WORKSPACE) < 0)
            return -1;
    }
    /* Where the workspace was named through a link, that spelling works too. */
    const char *spelt = path_clean(planner->arena, "/", planner->settings->workspace);
    if (!path_within(spelt, folder) && !path_within(folder, spelt) &&
        !path_within(spelt, "/workspace") && !path_within(spelt, "/proc") &&
        !path_within(spelt, "/dev") && strchr(spelt + 1, '/'))
        add_mount(planner, (struct mount){.kind = MOUNT_LINK,
                                          .flags = MOUNT_OPTIONAL,
                                          .target = spelt,
                                          .text = planner->plan->workspace});
    return add_repository(planner, mode == WORKSPACE_RW);
}

/*
 * An earlier command may have left a link in a folder that it could write. So a path that enters
 * such a folder must stay in it. `real` is what will be used: resolved again, it could differ.
 */
int check_stays_inside(struct planner *planner, const char *path, const char *real,
                       const char *option)
{
    struct arena *arena = planner->arena;
    for (const char *step = path ? path_parent(arena, path) : ""; step[0] && step[1];
         step = path_parent(arena, step)) {
        const char *reached = path_real_so_far(arena, step);
        each (mount, planner->plan->mounts)
            if ((mount->flags & MOUNT_PROJECT) && path_within(reached, mount->source) &&
                !path_within(real, mount->source) &&
                !equal(real, path_clean(arena, reached, path + strlen(step) + 1)))
                return fail(planner->err, EPERM,
                            "%s leads out of the writable %s through a link, to "
                            "%s (if you mean that, give %s the real path)",
                            path, mount->source, real, option);
    }
    return 0;
}

int plan_user_mounts(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    strings sources = {0};
    if (settings->workspace && add_workspace(planner) < 0)
        return -1;
    each (volume, settings->volumes) {
        const char *source = *vec_push(planner->arena, &sources) =
            path_real_so_far(planner->arena, volume->source);
        if (add_callers_mount(planner, source, volume->target,
                              volume->writable ? MOUNT_WRITABLE | MOUNT_PROJECT : 0,
                              ORIGIN_VOLUME) < 0)
            return -1;
    }
    for (size_t i = 0; i < sources.count; i++)
        if (check_stays_inside(planner, settings->volumes.items[i].source, sources.items[i],
                               "--volume") < 0)
            return -1;
    each (file, settings->env_files)
        if (check_stays_inside(planner, *file, path_real_so_far(planner->arena, *file),
                               "--env-file") < 0)
            return -1;
    if (check_stays_inside(planner, settings->workspace, planner->resolved->workspace,
                           "--workspace") < 0)
        return -1;
    return check_stays_inside(planner, settings->rootfs, planner->resolved->root, "--rootfs");
}
