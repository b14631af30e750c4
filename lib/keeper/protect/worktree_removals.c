/*
 * Refuses to remove git's files of a worktree that the host has and the sandbox does not show.
 *
 * The plan keeps git from pruning those that it knows: caller/plan/other_worktrees.c. This is for
 * the others, such as one that the person has added since the session began. It is no wall.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/git.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/removal_shapes.h"

#define WORKTREES "worktrees/"

/* Git names each file by a path that passes the worktree's own folder. Returns that, or NULL. */
static const char *folder_on_the_way(struct arena *arena, const char *path)
{
    const char *name = strstr(path, WORKTREES);
    const char *folder = NULL;
    /* The last counts, since a repository may itself lie in a folder of that name. */
    for (; name; name = strstr(name, WORKTREES)) {
        name += strlen(WORKTREES);
        folder = arena_slice(arena, path, (size_t)(strchrnul(name, '/') - path));
    }
    return folder;
}

/* The worktree whose own folder is open as `folder`, if commands cannot see it; or NULL. */
static const char *unshown_worktree(const struct protector *protector, struct arena *arena,
                                    int folder)
{
    each_watched (file, protector) {
        if (file->kind != PROTECTED_BACKLINK)
            continue;
        const char *on_host = path_parent(arena, file->path);
        cleanup_fd int candidate = open(on_host, O_PATH | O_CLOEXEC);
        if (candidate < 0 || !fd_same_file(candidate, folder))
            continue;
        const char *tree = git_linked_worktree(arena, on_host);
        if (tree && !writable_mount_around(protector->plan, tree, 0))
            return tree;
    }
    return NULL;
}

bool worktree_removal_is_refused(struct protector *protector, const struct operand *operand)
{
    cleanup_arena struct arena arena = {0};
    const char *path = folder_on_the_way(&arena, operand->path.text);
    /* Git locks the reflogs of all worktrees when it expires them. */
    if (!path || ends_with(operand->name, ".lock"))
        return false;
    cleanup_fd int folder = stopped_path_open(&operand->path, path, O_DIRECTORY);
    if (folder < 0 || !file_exists(folder, "gitdir"))
        return false;
    const char *tree = unshown_worktree(protector, &arena, folder);
    if (!tree)
        return false;
    news_note(protector,
              "the worktree %s is in use on the host, though this sandbox does not show it, so its "
              "files in the repository were not removed (prune it on the host)",
              news_path(protector, tree));
    return true;
}
