/* The workspace, its repository, and volumes. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/git.h"

int add_callers_mount(struct planner *planner, const char *source, const char *target,
                      unsigned flags, enum mount_origin origin)
{
    struct stat status;
    if (file_follow(source, &status) < 0) {
        error_set_errno(planner->err, "cannot mount %s", source);
        return fail_advice(planner->err, "check %s", origin_option(origin));
    }
    if (S_ISDIR(status.st_mode))
        flags |= MOUNT_IS_FOLDER;
    if (S_ISSOCK(status.st_mode))
        flags |= MOUNT_SOCKET;
    if (S_ISCHR(status.st_mode))
        flags |= MOUNT_DEVICE;
    else
        flags |= MOUNT_CALLERS;
    add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                      .flags = flags,
                                      .source = source,
                                      .target = target,
                                      .origin = origin});
    return 0;
}

/* Whatever a command can write may hold files that the host runs on its own. */
static unsigned access_flags(bool writable)
{
    if (writable)
        return MOUNT_WRITABLE | MOUNT_PROJECT;
    return 0;
}

/* A linked worktree or a submodule keeps its repository elsewhere, and git needs that too. */
static int add_repository(struct planner *planner)
{
    const char *repository = git_outer_repository(planner->arena, planner->resolved->workspace);
    if (!repository)
        return 0;
    unsigned flags = access_flags(planner->settings->workspace_mode == WORKSPACE_RW);
    return add_callers_mount(planner, repository, repository, flags, ORIGIN_WORKSPACE);
}

static int show_workspace_at(struct planner *planner, const char *target)
{
    const struct resolved_policy *resolved = planner->resolved;
    enum workspace_mode mode = planner->settings->workspace_mode;
    if (mode != WORKSPACE_COW)
        return add_callers_mount(planner, resolved->workspace, target,
                                 access_flags(mode == WORKSPACE_RW), ORIGIN_WORKSPACE);
    unsigned flags = MOUNT_WRITABLE | MOUNT_IS_FOLDER | MOUNT_CALLERS | MOUNT_OVERLAID | MOUNT_OURS;
    const char *overlay = path_join(planner->arena, resolved->changes, "merged");
    add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                      .flags = flags,
                                      .source = overlay,
                                      .target = target,
                                      .text = resolved->workspace,
                                      .origin = ORIGIN_WORKSPACE});
    return 0;
}

/* A link there would take the place of a part of the system, or of one of sbx's own mounts. */
static bool is_reserved(const char *path)
{
    static const char *const folders[] = {WORKSPACE_ALIAS, "/proc", "/dev"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (path_within(path, folders[i]))
            return true;
    bool is_at_top = !strchr(path + 1, '/');
    return is_at_top;
}

/* Where the workspace was named through a link, that spelling works too. */
static void link_spelling(struct planner *planner)
{
    const char *spelt = path_clean(planner->arena, "/", planner->settings->workspace);
    if (paths_overlap(spelt, planner->resolved->workspace) || is_reserved(spelt))
        return;
    add_mount(planner, (struct mount){.kind = MOUNT_LINK,
                                      .flags = MOUNT_OPTIONAL,
                                      .target = spelt,
                                      .text = planner->plan->workspace});
}

static int add_workspace(struct planner *planner)
{
    const char *folder = planner->resolved->workspace;
    planner->plan->workspace = folder;
    /* At its own path, / would replace the whole root. */
    if (equal(folder, "/"))
        planner->plan->workspace = WORKSPACE_ALIAS;
    if (show_workspace_at(planner, planner->plan->workspace) < 0)
        return -1;
    bool alias_is_free = !path_within(folder, WORKSPACE_ALIAS);
    if (alias_is_free && show_workspace_at(planner, WORKSPACE_ALIAS) < 0)
        return -1;
    link_spelling(planner);
    return add_repository(planner);
}

/* The writable mount that holds the host's `folder` but not `path`, or NULL. */
static const struct mount *project_left(const struct plan *plan, const char *folder,
                                        const char *path)
{
    each (mount, plan->mounts) {
        if (!(mount->flags & MOUNT_PROJECT))
            continue;
        if (path_within(folder, mount->source) && !path_within(path, mount->source))
            return mount;
    }
    return NULL;
}

/*
 * An earlier command may have left a link in a folder that it could write. So a path that enters
 * such a folder must stay in it. `real` is what will be used: resolved again, it could differ.
 */
int check_stays_inside(struct planner *planner, const char *path, const char *real,
                       const char *option)
{
    struct arena *arena = planner->arena;
    if (!path)
        return 0;
    for (const char *step = path_parent(arena, path); strlen(step) > 1;
         step = path_parent(arena, step)) {
        const char *reached = path_real_so_far(arena, step);
        const struct mount *left = project_left(planner->plan, reached, real);
        if (!left)
            continue;
        /* The operator may leave it by "..", which no command can redirect. */
        const char *without_links = path_clean(arena, reached, path + strlen(step) + 1);
        if (!equal(real, without_links))
            return fail(planner->err, EPERM,
                        "%s leads out of the writable %s through a link, to "
                        "%s (if you mean that, give %s the real path)",
                        path, left->source, real, option);
    }
    return 0;
}

/* A named volume is like --home: the host runs nothing in it, and mount points may be made there.
 */
static unsigned volume_flags(const struct volume *volume)
{
    if (volume->is_named && volume->writable)
        return MOUNT_WRITABLE | MOUNT_OURS;
    return access_flags(volume->writable);
}

static int add_volumes(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    strings sources = {0};
    each (volume, settings->volumes) {
        const char *source = path_real_so_far(planner->arena, volume->source);
        *vec_push(planner->arena, &sources) = source;
        unsigned flags = volume_flags(volume);
        if (add_callers_mount(planner, source, volume->target, flags, ORIGIN_VOLUME) < 0)
            return -1;
    }
    /* Only now are all the writable mounts known. */
    for (size_t i = 0; i < sources.count; i++) {
        const char *spelt = settings->volumes.items[i].source;
        if (check_stays_inside(planner, spelt, sources.items[i], "--volume") < 0)
            return -1;
    }
    return 0;
}

int plan_user_mounts(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const struct resolved_policy *resolved = planner->resolved;
    if (settings->workspace && add_workspace(planner) < 0)
        return -1;
    if (add_volumes(planner) < 0)
        return -1;
    each (file, settings->env_files) {
        const char *real = path_real_so_far(planner->arena, *file);
        if (check_stays_inside(planner, *file, real, "--env-file") < 0)
            return -1;
    }
    if (check_stays_inside(planner, settings->workspace, resolved->workspace, "--workspace") < 0)
        return -1;
    return check_stays_inside(planner, settings->rootfs, resolved->root, "--rootfs");
}
