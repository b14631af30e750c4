/*
 * Keeps git from pruning the worktrees that the sandbox does not show.
 *
 * `git worktree prune` and `git gc` delete the index, HEAD and reflog of a worktree whose ".git" is
 * missing. So each gets an empty ".git" inside, in a folder that cannot be listed or written.
 */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/host/git.h"

/* Each takes a mount, and a descriptor of the keeper's. */
enum { WORKTREES_MAX = 64 };

/* Nothing is made in the system, or in a folder that the host's files are shown in. */
static bool has_room_for(const struct plan *plan, const char *tree)
{
    const struct mount *around = plan_mount_at(plan, tree);
    if (!around)
        return !root_shows_whole(tree) && !path_within(tree, "/etc");
    return around->kind == MOUNT_TMPFS || around->origin == ORIGIN_HOME;
}

static void list_worktrees(struct planner *planner, const char *repository, strings *trees)
{
    struct arena *arena = planner->arena;
    strings names = {0};
    const char *folders = path_join(arena, repository, "worktrees");
    (void)dir_names(arena, AT_FDCWD, folders, &names);
    each (name, names) {
        const char *tree = git_linked_worktree(arena, path_join(arena, folders, *name));
        if (tree && has_room_for(planner->plan, tree))
            strings_add_once(arena, trees, tree);
    }
}

/* A command may have made ".git" a pointer or a link, so it counts only if it stays in `folder`. */
static const char *repository_within(struct arena *arena, const char *folder)
{
    const char *dot_git = path_join(arena, folder, ".git");
    const char *repository = git_pointer(arena, dot_git, "gitdir:");
    if (!repository)
        repository = path_real(arena, dot_git);
    if (!repository || !path_within(repository, folder))
        return NULL;
    return repository;
}

static void add_placeholder(struct planner *planner, const char *tree)
{
    enum { INODES = 16, PASSABLE = 0111 };
    if (!plan_has_mount_within(planner->plan, tree))
        add_mount(planner, (struct mount){.kind = MOUNT_TMPFS,
                                          .flags = MOUNT_IS_FOLDER | MOUNT_FOR_WORKTREE,
                                          .target = tree,
                                          .size = MIB,
                                          .inodes = INODES,
                                          .mode = PASSABLE});
    const char *dot_git = path_join(planner->arena, tree, ".git");
    add_mount(planner,
              (struct mount){
                  .kind = MOUNT_FILE, .flags = MOUNT_FOR_WORKTREE, .target = dot_git, .text = ""});
}

void plan_other_worktrees(struct planner *planner)
{
    struct arena *arena = planner->arena;
    strings folders = {0};
    strings trees = {0};
    if (!planner->tier->has_mounts)
        return;
    each (mount, planner->plan->mounts) {
        if (is_operators_mount(mount) && (mount->flags & MOUNT_IS_FOLDER))
            strings_add_once(arena, &folders, mount_shows(mount));
    }
    each (folder, folders) {
        const char *repository = repository_within(arena, *folder);
        if (repository)
            list_worktrees(planner, repository, &trees);
        /* The folder may be a repository itself: a bare one, or that of a linked worktree. */
        list_worktrees(planner, *folder, &trees);
    }
    for (size_t i = 0; i < smaller(trees.count, WORKTREES_MAX); i++)
        add_placeholder(planner, trees.items[i]);
    if (trees.count > WORKTREES_MAX)
        add_shortfall(planner,
                      arena_printf(arena,
                                   "git: over %d worktrees lie outside the sandbox, so git takes "
                                   "some for prunable, such as %s (git worktree lock them)",
                                   WORKTREES_MAX, quote_word(arena, trees.items[WORKTREES_MAX])));
}
