/* Fills the folder `uncommitted-TIME`, and says how to take its files. */
#include "caller/changes/uncommitted.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* An `apply` that is repeated gets the same name. */
static const char *folder_name(struct arena *arena, const struct changes *changes)
{
    const struct timespec began = changes_began(changes);
    return arena_printf(arena, "uncommitted-%llx%08lx", (unsigned long long)began.tv_sec,
                        began.tv_nsec);
}

/* `folder` is new, and gets no name twice, so no link lies on the way to a file in it. */
static int link_aside(struct survey *survey, int folder, const char *path)
{
    struct arena *arena = &survey->arena;
    const char *name;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (mkdirat(folder, arena_slice(arena, path, (size_t)(slash - path)), 0777) < 0 &&
            errno != EEXIST)
            return -1;
    cleanup_fd int parent = open_parent(survey->upper, path, &name);
    if (parent < 0)
        return -1;
    return linkat(parent, name, folder, path, 0);
}

static int make_aside_folder(struct survey *survey, const struct changes *changes)
{
    const char *name = folder_name(&survey->arena, changes);
    if (remove_tree(changes->lock, name) < 0)
        return -1;
    if (mkdirat(changes->lock, name, 0700) < 0)
        return -1;
    return open_beneath(changes->lock, name, O_RDONLY | O_DIRECTORY);
}

int uncommitted_keep(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    cleanup_fd int folder = -1;
    each (change, survey->changes) {
        if (change->outcome != OUTCOME_SET_ASIDE || change_is_to_folder(change))
            continue;
        const char *name = quote_word(&survey->arena, change->path);
        if (folder < 0)
            folder = make_aside_folder(survey, changes);
        if (folder < 0 || link_aside(survey, folder, change->path) < 0)
            return fail_errno(err, "cannot set %s aside in %s", name, changes->name);
    }
    if (folder >= 0 && syncfs(folder) < 0)
        return fail_errno(err, "cannot flush %s", changes->name);
    return 0;
}

void uncommitted_note(struct survey *survey, const struct changes *changes)
{
    struct arena *arena = &survey->arena;
    each (change, survey->changes) {
        if (change->outcome != OUTCOME_SET_ASIDE)
            continue;
        const char *folder = path_real(arena, path_through_fd(arena, changes->lock));
        const char *files = arena_printf(arena, "%s/%s/.", text_or(folder, changes->name),
                                         folder_name(arena, changes));
        *vec_push(arena, &survey->notes) = (struct note){
            .sentence = "after the merge, take what the command edited but did not commit",
            .command =
                arena_printf(arena, "cp -R --remove-destination %s %s", quote_word(arena, files),
                             quote_word(arena, changes->workspace))};
        return;
    }
}
