/*
 * Refuses to remove git's files of a worktree that the host has and commands cannot write.
 *
 * The plan keeps git from pruning those that it knows: caller/plan/other_worktrees.c. This is for
 * the others: a deeper repository's, or one that was added since the session began. It is no wall.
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
    const char *folder = NULL;
    /* The last counts, since a repository may itself lie in a folder of that name. */
    for (const char *name = strstr(path, WORKTREES); name; name = strstr(name, WORKTREES)) {
        name += strlen(WORKTREES);
        folder = arena_slice(arena, path, (size_t)(strchrnul(name, '/') - path));
    }
    return folder;
}

/* The host's path of a folder that was opened inside, if commands can write it; or NULL. */
static const char *path_on_host(const struct plan *plan, struct arena *arena, int folder)
{
    const char *inside = path_of_fd(arena, folder);
    if (!inside)
        return NULL;
    const struct mount *mount = plan_mount_at(plan, inside);
    if (!mount || !mount_writes_through(mount))
        return NULL;
    return path_join(arena, mount->source, path_within(inside, mount->target));
}

/* Git locks the reflogs of all worktrees to expire them, and unlocks a worktree by a removal. */
static bool is_lock(const char *name)
{
    return ends_with(name, ".lock") || equal(name, "locked");
}

bool worktree_removal_is_refused(struct protector *protector, const struct operand *operand)
{
    cleanup_arena struct arena arena = {0};
    const char *path = folder_on_the_way(&arena, operand->path.text);
    if (!path || is_lock(operand->name))
        return false;
    cleanup_fd int folder = stopped_path_open(&operand->path, path, O_DIRECTORY);
    if (folder < 0 || !file_exists(folder, "gitdir"))
        return false;
    const char *on_host = path_on_host(protector->plan, &arena, folder);
    if (!on_host)
        return false;
    const char *tree = git_linked_worktree(&arena, on_host);
    if (!tree || writable_mount_around(protector->plan, tree, 0))
        return false;
    news_note(protector,
              "the worktree %s is in use on the host, so git's files for it were not removed (only "
              "the host can remove it)",
              news_path(protector, tree));
    return true;
}
