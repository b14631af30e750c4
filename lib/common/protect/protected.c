/*
 * Searches the writable mounts for protected files. It reads only the top of each project, its
 * folders one level down, and what git's own files lead to, so that its cost does not grow with the
 * project.
 */
#include "common/protect/protected.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/data/data.h"
#include "common/host/git.h"
#include "common/protect/protected_search.h"

/* In what follows, `tree` is the working tree of a repository, or NULL if it is not known. */
static void visit_project(struct protected_search *search, const char *folder, int depth);
static void visit_repository(struct protected_search *search, const char *folder, const char *tree,
                             int depth);
static void follow_config(struct protected_search *search, const char *file, const char *tree,
                          int depth);

static void follow_include(struct protected_search *search, const char *file, const char *tree,
                           int depth)
{
    bool was_listed = protected_is_listed(&search->found.files, file);
    search_protect(search, file, SET_ASIDE_IF_NEW);
    if (!was_listed && protected_is_listed(&search->found.files, file))
        follow_config(search, file, tree, depth + 1);
}

/* Protects the files to which one of git's configuration files points. */
static void follow_config(struct protected_search *search, const char *file, const char *tree,
                          int depth)
{
    struct arena *arena = search->arena;
    git_settings settings = {0};
    if (search_is_too_deep(search, file, depth))
        return;
    const char *folder = path_parent(arena, file);
    git_config_read(arena, file, &settings);
    each (setting, settings) {
        const char *value = setting->value;
        if (equal(setting->key, "core.worktree")) {
            if (equal(path_name(file), "config"))
                *vec_push(arena, &search->found.trees) = (struct tree_setting){folder, value};
            tree = path_real(arena, path_clean(arena, folder, value));
            visit_project(search, tree, depth + 1);
        } else if (equal(setting->key, "core.hookspath")) {
            if (tree && *value)
                search_protect(search, path_clean(arena, tree, value), REPORT_IF_NEW);
        } else if (equal(setting->key, "include.path") || equal(setting->key, "includeif.path")) {
            follow_include(search, path_clean(arena, folder, value), tree, depth);
        }
    }
}

static bool has_config_file(struct protected_search *search, const char *folder)
{
    struct stat status;
    if (search_look(search, path_join(search->arena, folder, "config"), &status) < 0)
        return false;
    return !S_ISDIR(status.st_mode);
}

/* A submodule's name may have several parts, each a folder. */
static void visit_modules(struct protected_search *search, const char *folder, int depth)
{
    if (search_is_too_deep(search, folder, depth))
        return;
    strings modules = search_subfolders(search, folder);
    each (module, modules) {
        if (has_config_file(search, *module))
            visit_repository(search, *module, NULL, depth + 1);
        else
            visit_modules(search, *module, depth + 1);
    }
}

/* `folder` is REPOSITORY/worktrees/NAME. */
static void visit_worktree(struct protected_search *search, const char *folder,
                           const char *repository, int depth)
{
    struct arena *arena = search->arena;
    const char *commondir = path_join(arena, folder, "commondir");
    const char *gitdir = path_join(arena, folder, "gitdir");
    if (equal(git_pointer(arena, commondir, ""), repository))
        search_protect(search, commondir, REPORT_IF_NEW);
    else
        search_protect(search, commondir, SET_ASIDE_IF_NEW);
    search_protect(search, gitdir, REPORT_IF_NEW);
    search_protect_in(search, folder, "config.worktree", SET_ASIDE_IF_NEW);
    const char *dot_git = git_pointer(arena, gitdir, "");
    if (dot_git)
        visit_project(search, path_parent(arena, dot_git), depth + 1);
}

static void visit_repository(struct protected_search *search, const char *folder, const char *tree,
                             int depth)
{
    struct arena *arena = search->arena;
    /* A bare repository is also visited as a project, so this visit goes by another path. */
    if (!search_first_visit(search, path_join(arena, folder, "HEAD"), depth))
        return;
    search_protect_in(search, folder, "config", REPORT_IF_NEW);
    search_protect_in(search, folder, "hooks", REPORT_IF_NEW);
    search_protect_in(search, folder, "commondir", SET_ASIDE_IF_NEW);
    search_protect_in(search, folder, "config.worktree", SET_ASIDE_IF_NEW);
    follow_config(search, path_join(arena, folder, "config"), tree, depth);
    follow_config(search, path_join(arena, folder, "config.worktree"), tree, depth);

    strings worktrees = search_subfolders(search, path_join(arena, folder, "worktrees"));
    each (worktree, worktrees)
        visit_worktree(search, *worktree, folder, depth);
    visit_modules(search, path_join(arena, folder, "modules"), depth);
}

/* The folder to which a ".git" leads, be it a folder, a link or a pointer file; or NULL. */
static const char *target_of(struct arena *arena, const char *dot_git)
{
    if (is_folder(dot_git))
        return path_real(arena, dot_git);
    return git_pointer(arena, dot_git, "gitdir:");
}

/* `git worktree add` and `git submodule` make such files, though never at the top of a project. */
static bool is_usual_pointer(const char *target, int depth)
{
    if (depth == 0 || !target)
        return false;
    return strstr(target, "/.git/worktrees/") || strstr(target, "/.git/modules/");
}

/* A ".git" that is no folder can lead git to a repository with a command's own hooks. */
static void protect_pointer(struct protected_search *search, const char *dot_git, mode_t mode,
                            const char *target, int depth)
{
    if (S_ISLNK(mode) && !search_is_settled(search, dot_git))
        search_add(search, dot_git, SET_ASIDE_IF_NEW);
    if (is_usual_pointer(target, depth))
        search_protect(search, dot_git, REPORT_IF_NEW);
    else
        search_protect(search, dot_git, SET_ASIDE_IF_NEW);
}

/*
 * A command could damage ".git", and git would then try the folder around it. That is a repository
 * if it has "HEAD" with "commondir", or with "objects" and "refs". Each could be the last to come.
 */
static void protect_from_becoming_repository(struct protected_search *search, const char *folder)
{
    struct arena *arena = search->arena;
    const char *head = path_join(arena, folder, "HEAD");
    if (!file_exists(AT_FDCWD, head)) {
        search_remember_absent(search, head);
        return;
    }
    bool is_complete = git_is_repository(arena, folder) ||
                       file_exists(AT_FDCWD, path_join(arena, folder, "commondir"));
    for (const char *const *name = WORDS("HEAD", "commondir", "objects", "refs"); *name; name++) {
        if (is_complete)
            search_protect_in(search, folder, *name, SET_ASIDE_IF_NEW);
        else
            search_remember_absent(search, path_join(arena, folder, *name));
    }
}

static void visit_git(struct protected_search *search, const char *folder, int depth)
{
    struct arena *arena = search->arena;
    const char *dot_git = path_join(arena, folder, ".git");
    struct stat status;
    if (search_look(search, dot_git, &status) < 0) {
        search_remember_absent(search, dot_git);
        if (git_is_repository(arena, folder))
            visit_repository(search, folder, NULL, depth);
        return;
    }
    protect_from_becoming_repository(search, folder);
    const char *target = target_of(arena, dot_git);
    if (!S_ISDIR(status.st_mode))
        protect_pointer(search, dot_git, status.st_mode, target, depth);
    if (!target)
        return;
    /* A worktree's folder is searched together with its repository. */
    if (!equal(path_name(path_parent(arena, target)), "worktrees"))
        visit_repository(search, target, folder, depth);
}

static void visit_project(struct protected_search *search, const char *folder, int depth)
{
    if (!folder || !search_first_visit(search, folder, depth))
        return;
    each_line (name, search->arena, data_protected)
        search_protect_in(search, folder, name, REPORT_IF_NEW);
    visit_git(search, folder, depth);
}

/* Searches a mounted folder, and the projects directly in it. */
static void visit_mount(struct protected_search *search, const char *top)
{
    struct arena *arena = search->arena;
    if (!search_first_visit(search, path_join(arena, top, "."), 0))
        return;
    visit_project(search, top, 0);
    strings folders = search_subfolders(search, top);
    each (folder, folders) {
        struct stat status;
        search_protect_in(search, *folder, ".envrc", REPORT_IF_NEW);
        const char *dot_git = path_join(arena, *folder, ".git");
        if (search_look(search, dot_git, &status) == 0)
            visit_project(search, *folder, 1);
        else if (errno == ENOENT)
            *vec_push(arena, &search->found.absent) = dot_git;
    }
}

/* One of sbx's own files or folders stays writable if the operator mounted exactly that path. */
static void protect_own_file(struct protected_search *search, const char *path)
{
    const struct mount *around = search_writable_around(search->plan, path, 0);
    if (!around || !path_below(path, around->source))
        return;
    if (strings_have(&search->plan->protection.planted, path))
        search_protect(search, path, SET_ASIDE_IF_NEW);
    else
        search_protect(search, path, REPORT_IF_NEW);
}

struct protected_view protected_find(struct arena *arena, const struct plan *plan)
{
    struct protected_search search = {.arena = arena, .plan = plan};
    each (mount, plan->mounts)
        if ((mount->flags & MOUNT_PROJECT) && (mount->flags & MOUNT_IS_FOLDER))
            visit_mount(&search, mount->source);
    each (file, plan->protection.own_files)
        protect_own_file(&search, *file);
    return search.found;
}

strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files)
{
    strings aliases = {0};
    strings inside = {0};
    each (file, *files)
        plan_aliases(arena, plan, file->path, MOUNT_WRITABLE, &aliases);
    each (alias, aliases) {
        const struct mount *mount = plan_mount_at(plan, *alias);
        if (mount && !(mount->flags & MOUNT_OVERLAID))
            *vec_push(arena, &inside) = *alias;
    }
    strings_sort(&inside);
    return inside;
}
