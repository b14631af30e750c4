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

/* Without these bounds, a command could make the search last for as long as it likes. */
enum { FOLDERS_MAX = 256, ENTRIES_MAX = 4096, DEPTH_MAX = 12 };

enum { OWNER_MAY_LIST = S_IRUSR | S_IXUSR };

/* What happens to a protected file that turns out to be new: see struct protected_file. */
enum if_new { REPORT_IF_NEW, SET_ASIDE_IF_NEW };

struct protected_search {
    struct arena *arena;
    const struct plan *plan;
    protected_list found;
    strings visited;
};

bool protected_is_listed(const protected_list *files, const char *path)
{
    each (file, *files)
        if (equal(file->path, path))
            return true;
    return false;
}

/* Whether a command's writes in this mount reach the host. */
static bool writes_through(const struct mount *mount)
{
    if (mount->kind != MOUNT_BIND)
        return false;
    return (mount->flags & MOUNT_WRITABLE) && !(mount->flags & MOUNT_OVERLAID);
}

/* The mount with all of `flags` through which a command can write the host's `path`, or NULL. */
static const struct mount *writable_around(const struct plan *plan, const char *path,
                                           unsigned flags)
{
    each (mount, plan->mounts) {
        if (!writes_through(mount) || (mount->flags & flags) != flags)
            continue;
        if (path_within(path, mount->source))
            return mount;
    }
    return NULL;
}

static int look(struct protected_search *search, const char *path, struct stat *status);

/* Only a folder that a command could have locked is touched. */
static int unlock_folder(struct protected_search *search, const char *folder)
{
    struct stat status;
    if (!writable_around(search->plan, folder, 0))
        return -1;
    if (look(search, folder, &status) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return -1;
    return file_set_mode(AT_FDCWD, folder, status.st_mode | OWNER_MAY_LIST);
}

/* As lstat, but a command cannot hide a file by taking the search permission off its folder. */
static int look(struct protected_search *search, const char *path, struct stat *status)
{
    if (file_look(AT_FDCWD, path, status) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    if (unlock_folder(search, path_parent(search->arena, path)) < 0)
        return -1;
    return file_look(AT_FDCWD, path, status);
}

/* Whether --unprotect names `path` or a folder above it. */
static bool is_lifted(const struct protected_search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_within(path, *lifted))
            return true;
    return false;
}

/* Whether --unprotect names something below `path`. */
static bool holds_lifted(const struct protected_search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_below(*lifted, path))
            return true;
    return false;
}

static bool is_listed_or_lifted(const struct protected_search *search, const char *path)
{
    return protected_is_listed(&search->found, path) || is_lifted(search, path);
}

static void add_found(struct protected_search *search, const char *path, enum if_new if_new)
{
    *vec_push(search->arena, &search->found) =
        (struct protected_file){.path = path, .redirects = if_new == SET_ASIDE_IF_NEW};
}

static bool is_link(const char *path)
{
    struct stat status;
    if (file_look(AT_FDCWD, path, &status) < 0)
        return false;
    return S_ISLNK(status.st_mode);
}

static void protect(struct protected_search *search, const char *path, enum if_new if_new);

static void protect_in(struct protected_search *search, const char *folder, const char *name,
                       enum if_new if_new)
{
    protect(search, path_join(search->arena, folder, name), if_new);
}

static void protect_each_entry(struct protected_search *search, const char *folder)
{
    strings names = {0};
    (void)dir_names(search->arena, AT_FDCWD, folder, &names);
    each (name, names)
        protect_in(search, folder, *name, REPORT_IF_NEW);
}

/* Lists `path` if it exists and a command could write it, together with what it leads to. */
static void protect(struct protected_search *search, const char *path, enum if_new if_new)
{
    struct arena *arena = search->arena;
    struct stat status;
    if (look(search, path, &status) < 0)
        return;
    if (is_listed_or_lifted(search, path) || !writable_around(search->plan, path, 0))
        return;

    const char *parent = path_parent(arena, path);
    const char *real_parent = path_real(arena, parent);
    if (!equal(real_parent, parent)) {
        /* A command could replace the link on the way, and so lead the host to its own file. */
        if (is_link(parent))
            add_found(search, parent, REPORT_IF_NEW);
        if (real_parent)
            protect_in(search, real_parent, path_name(path), if_new);
        return;
    }
    if (S_ISDIR(status.st_mode) && holds_lifted(search, path)) {
        protect_each_entry(search, path);
        return;
    }
    add_found(search, path, if_new);
    if (!S_ISLNK(status.st_mode))
        return;
    const char *target = path_real(arena, path);
    if (target)
        protect(search, target, REPORT_IF_NEW);
}

/* Returns true only once for each path in a project, so that pointers in a circle end. */
static bool first_visit(struct protected_search *search, const char *path, int depth)
{
    if (depth > DEPTH_MAX || strings_have(&search->visited, path))
        return false;
    if (!writable_around(search->plan, path, MOUNT_PROJECT))
        return false;
    strings_add(search->arena, &search->visited, path);
    return true;
}

static strings subfolders(struct protected_search *search, const char *folder)
{
    struct stat status;
    strings found = {0};
    if (look(search, folder, &status) < 0)
        return found;
    if (!S_ISDIR(status.st_mode))
        return found;
    bool is_locked = (status.st_mode & OWNER_MAY_LIST) != OWNER_MAY_LIST;
    if (is_locked && status.st_uid == geteuid())
        (void)file_set_mode(AT_FDCWD, folder, status.st_mode | OWNER_MAY_LIST);
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, folder);
    size_t entries = 0;
    each_entry (entry, listing) {
        if (entries == ENTRIES_MAX || found.count == FOLDERS_MAX)
            break;
        entries++;
        if (entry_is_folder(listing, entry))
            *vec_push(search->arena, &found) = path_join(search->arena, folder, entry->d_name);
    }
    return found;
}

/* In what follows, `tree` is the working tree of a repository, or NULL if it is not known. */
static void search_project(struct protected_search *search, const char *folder, int depth);
static void search_repository(struct protected_search *search, const char *folder, const char *tree,
                              int depth);
static void follow_config(struct protected_search *search, const char *file, const char *tree,
                          int depth);

static void follow_include(struct protected_search *search, const char *file, const char *tree,
                           int depth)
{
    bool was_listed = protected_is_listed(&search->found, file);
    protect(search, file, SET_ASIDE_IF_NEW);
    if (!was_listed && protected_is_listed(&search->found, file))
        follow_config(search, file, tree, depth + 1);
}

/* Protects the files to which one of git's configuration files points. */
static void follow_config(struct protected_search *search, const char *file, const char *tree,
                          int depth)
{
    struct arena *arena = search->arena;
    git_settings settings = {0};
    if (depth > DEPTH_MAX)
        return;
    const char *folder = path_parent(arena, file);
    git_config_read(arena, file, &settings);
    each (setting, settings) {
        const char *value = setting->value;
        if (equal(setting->key, "core.worktree")) {
            tree = path_real(arena, path_clean(arena, folder, value));
            search_project(search, tree, depth + 1);
        } else if (equal(setting->key, "core.hookspath")) {
            if (tree && *value)
                protect(search, path_clean(arena, tree, value), REPORT_IF_NEW);
        } else if (equal(setting->key, "include.path") || equal(setting->key, "includeif.path")) {
            follow_include(search, path_clean(arena, folder, value), tree, depth);
        }
    }
}

static bool has_config_file(struct protected_search *search, const char *folder)
{
    struct stat status;
    if (look(search, path_join(search->arena, folder, "config"), &status) < 0)
        return false;
    return !S_ISDIR(status.st_mode);
}

/* A submodule's name may have several parts, each a folder. */
static void search_modules(struct protected_search *search, const char *folder, int depth)
{
    if (depth > DEPTH_MAX)
        return;
    strings modules = subfolders(search, folder);
    each (module, modules) {
        if (has_config_file(search, *module))
            search_repository(search, *module, NULL, depth + 1);
        else
            search_modules(search, *module, depth + 1);
    }
}

/* `folder` is REPOSITORY/worktrees/NAME. */
static void search_worktree(struct protected_search *search, const char *folder,
                            const char *repository, int depth)
{
    struct arena *arena = search->arena;
    const char *commondir = path_join(arena, folder, "commondir");
    const char *gitdir = path_join(arena, folder, "gitdir");
    if (equal(git_pointer(arena, commondir, ""), repository))
        protect(search, commondir, REPORT_IF_NEW);
    else
        protect(search, commondir, SET_ASIDE_IF_NEW);
    protect(search, gitdir, REPORT_IF_NEW);
    protect_in(search, folder, "config.worktree", SET_ASIDE_IF_NEW);
    const char *dot_git = git_pointer(arena, gitdir, "");
    if (dot_git)
        search_project(search, path_parent(arena, dot_git), depth + 1);
}

static void search_repository(struct protected_search *search, const char *folder, const char *tree,
                              int depth)
{
    struct arena *arena = search->arena;
    /* A bare repository is also visited as a project, so this visit goes by another path. */
    if (!first_visit(search, path_join(arena, folder, "HEAD"), depth))
        return;
    protect_in(search, folder, "config", REPORT_IF_NEW);
    protect_in(search, folder, "hooks", REPORT_IF_NEW);
    protect_in(search, folder, "commondir", SET_ASIDE_IF_NEW);
    protect_in(search, folder, "config.worktree", SET_ASIDE_IF_NEW);
    follow_config(search, path_join(arena, folder, "config"), tree, depth);

    strings worktrees = subfolders(search, path_join(arena, folder, "worktrees"));
    each (worktree, worktrees)
        search_worktree(search, *worktree, folder, depth);
    search_modules(search, path_join(arena, folder, "modules"), depth);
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
    if (S_ISLNK(mode) && !is_listed_or_lifted(search, dot_git))
        add_found(search, dot_git, SET_ASIDE_IF_NEW);
    if (is_usual_pointer(target, depth))
        protect(search, dot_git, REPORT_IF_NEW);
    else
        protect(search, dot_git, SET_ASIDE_IF_NEW);
}

static void search_git(struct protected_search *search, const char *folder, int depth)
{
    struct arena *arena = search->arena;
    const char *dot_git = path_join(arena, folder, ".git");
    struct stat status;
    if (look(search, dot_git, &status) < 0) {
        if (git_is_repository(arena, folder))
            search_repository(search, folder, NULL, depth);
        return;
    }
    /* A command could damage ".git", and git would then take this folder for the repository. */
    if (git_is_repository(arena, folder))
        protect_in(search, folder, "HEAD", SET_ASIDE_IF_NEW);
    const char *target = target_of(arena, dot_git);
    if (!S_ISDIR(status.st_mode))
        protect_pointer(search, dot_git, status.st_mode, target, depth);
    if (!target)
        return;
    /* A worktree's folder is searched together with its repository. */
    if (!equal(path_name(path_parent(arena, target)), "worktrees"))
        search_repository(search, target, folder, depth);
}

static void search_project(struct protected_search *search, const char *folder, int depth)
{
    if (!folder || !first_visit(search, folder, depth))
        return;
    each_line (name, search->arena, data_protected)
        protect_in(search, folder, name, REPORT_IF_NEW);
    search_git(search, folder, depth);
}

/* Searches a mounted folder, and the projects directly in it. */
static void search_mount(struct protected_search *search, const char *top)
{
    struct arena *arena = search->arena;
    if (!first_visit(search, path_join(arena, top, "."), 0))
        return;
    search_project(search, top, 0);
    strings folders = subfolders(search, top);
    each (folder, folders) {
        struct stat status;
        protect_in(search, *folder, ".envrc", REPORT_IF_NEW);
        if (look(search, path_join(arena, *folder, ".git"), &status) == 0)
            search_project(search, *folder, 1);
    }
}

/* One of sbx's own files or folders stays writable if the operator mounted exactly that path. */
static void protect_own_file(struct protected_search *search, const char *path)
{
    const struct mount *around = writable_around(search->plan, path, 0);
    if (!around || !path_below(path, around->source))
        return;
    if (strings_have(&search->plan->protection.planted, path))
        protect(search, path, SET_ASIDE_IF_NEW);
    else
        protect(search, path, REPORT_IF_NEW);
}

protected_list protected_find(struct arena *arena, const struct plan *plan)
{
    struct protected_search search = {.arena = arena, .plan = plan};
    each (mount, plan->mounts)
        if ((mount->flags & MOUNT_PROJECT) && (mount->flags & MOUNT_IS_FOLDER))
            search_mount(&search, mount->source);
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
