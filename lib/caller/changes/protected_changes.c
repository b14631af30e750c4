/* Finds the changes that `apply` must ask about. */
#include "caller/changes/git_protected.h"
#include "common/base/path.h"
#include "common/base/user.h"
#include "common/data/data.h"
#include "common/host/git.h"
#include "common/protect/protected.h"

/* Whether `path`, which is relative to the workspace, is one of `files` or lies below one. */
static bool is_among(const protected_list *files, const char *workspace, const char *path)
{
    each (file, *files) {
        const char *inside = path_within(file->path, workspace);
        if (path_within(workspace, file->path))
            return true;
        if (inside && path_within(path, inside + 1))
            return true;
    }
    return false;
}

/* A link such as ".config" gives a protected name to files that lie elsewhere. */
static bool is_link_above_protected(const struct change *change)
{
    cleanup_arena struct arena arena = {0};
    if (!S_ISLNK(change->after))
        return false;
    each_line (pattern, &arena, data_protected)
        if (path_below(protected_pattern(pattern), path_name(change->path)))
            return true;
    return arena.failed;
}

int survey_mark_protected(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct mount whole = {.kind = MOUNT_BIND,
                          .flags = MOUNT_WRITABLE | MOUNT_PROJECT | MOUNT_IS_FOLDER,
                          .source = changes->workspace,
                          .target = changes->workspace};
    if (!survey->changes.count)
        return 0;
    sticky_error_reset();
    struct plan plan = {.mounts = {&whole, 1}};
    struct protected_view found;
    plan.protection.home = user_home(&arena);
    plan.protection.git_settings = git_user_files(&arena, plan.protection.home);
    protected_find(&arena, &plan, NULL, &found);
    if (sticky_error_check("search for the protected files", err) < 0)
        return -1;
    each (change, survey->changes) {
        if (change_is_to_folder(change))
            continue;
        change->is_protected = protected_name(change->path) ||
                               is_among(&found.files, changes->workspace, change->path);
        if (is_link_above_protected(change))
            change->is_protected = true;
    }
    git_protected_mark(survey);
    if (arena.failed || survey->arena.failed)
        return fail_memory(err);
    return 0;
}
