/*
 * The search for protected files. It reads the top of each project, its folders one level down,
 * and what git's own files lead to, so that its cost does not grow with the project.
 */
#include "common/protect/protected.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/data/data.h"
#include "common/host/git.h"

#include <fnmatch.h>

enum { FOLDERS_MAX = 256, ENTRIES_MAX = 4096, DEPTH_MAX = 12 };

struct search {
    struct arena *arena;
    const struct plan *plan;
    protected_list found;
    strings visited;
};

/* The writable host folder that holds `path`, or NULL. */
static const struct mount *writable_around(const struct plan *plan, const char *path,
                                           unsigned flags)
{
    flags |= MOUNT_WRITABLE;
    each (mount, plan->mounts)
        if (mount->kind == MOUNT_BIND && (mount->flags & (flags | MOUNT_OVERLAID)) == flags &&
            path_within(path, mount->source))
            return mount;
    return NULL;
}

static bool listed(const protected_list *files, const char *path)
{
    each (file, *files)
        if (equal(file->path, path))
            return true;
    return false;
}

/* A command could take the search permission off a folder to hide what is in it. */
static int look(struct search *search, const char *path, struct stat *status)
{
    if (file_look(AT_FDCWD, path, status) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    const char *parent = path_parent(search->arena, path);
    if (!writable_around(search->plan, parent, 0) || look(search, parent, status) < 0 ||
        !S_ISDIR(status->st_mode) || status->st_uid != geteuid() ||
        file_set_mode(AT_FDCWD, parent, status->st_mode | 0500) < 0)
        return -1;
    return file_look(AT_FDCWD, path, status);
}

static bool is_lifted(const struct search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_within(path, *lifted))
            return true;
    return false;
}

static bool holds_lifted(const struct search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_below(*lifted, path))
            return true;
    return false;
}

static void protect(struct search *search, const char *path, bool redirects)
{
    struct arena *arena = search->arena;
    struct stat status;
    if (look(search, path, &status) < 0 || listed(&search->found, path) ||
        is_lifted(search, path) || !writable_around(search->plan, path, 0))
        return;
    const char *parent = path_parent(arena, path), *real_parent = path_real(arena, parent);
    strings names = {0};
    if (!equal(real_parent, parent)) {
        /* The link on the way must not be swapped either. */
        if (file_look(AT_FDCWD, parent, &status) == 0 && S_ISLNK(status.st_mode))
            *vec_push(arena, &search->found) = (struct protected_file){parent, false};
        if (real_parent)
            protect(search, path_join(arena, real_parent, path_name(path)), redirects);
    } else if (S_ISDIR(status.st_mode) && holds_lifted(search, path)) {
        (void)dir_names(arena, AT_FDCWD, path, &names);
        each (name, names)
            protect(search, path_join(arena, path, *name), false);
    } else {
        *vec_push(arena, &search->found) = (struct protected_file){path, redirects};
        const char *real = S_ISLNK(status.st_mode) ? path_real(arena, path) : NULL;
        if (real)
            protect(search, real, false);
    }
}

static bool first_visit(struct search *search, const char *folder, int depth)
{
    if (depth > DEPTH_MAX || strings_have(&search->visited, folder) ||
        !writable_around(search->plan, folder, MOUNT_PROJECT))
        return false;
    strings_add(search->arena, &search->visited, folder);
    return true;
}

static void search_project(struct search *search, const char *folder, int depth);
static void search_repository(struct search *search, const char *folder, const char *tree,
                              int depth);

static void follow_config(struct search *search, const char *file, const char *tree, int depth)
{
    struct arena *arena = search->arena;
    const char *folder = path_parent(arena, file);
    git_settings settings = {0};
    if (depth <= DEPTH_MAX)
        git_config_read(arena, file, &settings);
    each (setting, settings) {
        const char *value = setting->value;
        if (equal(setting->key, "core.worktree")) {
            tree = path_real(arena, path_clean(arena, folder, value));
            search_project(search, tree, depth + 1);
        } else if (equal(setting->key, "core.hookspath") && tree && *value) {
            protect(search, path_clean(arena, tree, value), false);
        } else if (equal(setting->key, "include.path") || equal(setting->key, "includeif.path")) {
            const char *included = path_clean(arena, folder, value);
            bool known = listed(&search->found, included);
            protect(search, included, true);
            if (!known && listed(&search->found, included))
                follow_config(search, included, tree, depth + 1);
        }
    }
}

static strings subfolders(struct search *search, const char *folder)
{
    struct stat status;
    strings found = {0};
    if (look(search, folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return found;
    if ((status.st_mode & 0500) != 0500 && status.st_uid == geteuid())
        (void)file_set_mode(AT_FDCWD, folder, status.st_mode | 0500);
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, folder);
    size_t entries = 0;
    each_entry (entry, listing) {
        if (++entries > ENTRIES_MAX || found.count == FOLDERS_MAX)
            break;
        if (entry_is_folder(listing, entry))
            *vec_push(search->arena, &found) = path_join(search->arena, folder, entry->d_name);
    }
    return found;
}

/* A submodule's name may have several parts, each a folder. */
static void search_modules(struct search *search, const char *folder, int depth)
{
    strings modules = depth <= DEPTH_MAX ? subfolders(search, folder) : (strings){0};
    struct stat status;
    each (module, modules)
        if (look(search, path_join(search->arena, *module, "config"), &status) == 0 &&
            !S_ISDIR(status.st_mode))
            search_repository(search, *module, NULL, depth + 1);
        else
            search_modules(search, *module, depth + 1);
}

static void search_repository(struct search *search, const char *folder, const char *tree,
                              int depth)
{
    struct arena *arena = search->arena;
    if (!first_visit(search, path_join(arena, folder, "HEAD"), depth))
        return;
    protect(search, path_join(arena, folder, "config"), false);
    protect(search, path_join(arena, folder, "hooks"), false);
    protect(search, path_join(arena, folder, "commondir"), true);
    protect(search, path_join(arena, folder, "config.worktree"), true);
    follow_config(search, path_join(arena, folder, "config"), tree, depth);

    strings worktrees = subfolders(search, path_join(arena, folder, "worktrees"));
    each (worktree, worktrees) {
        const char *common = path_join(arena, *worktree, "commondir");
        protect(search, common, !equal(git_pointer(arena, common, ""), folder));
        protect(search, path_join(arena, *worktree, "gitdir"), false);
        protect(search, path_join(arena, *worktree, "config.worktree"), true);
        const char *pointer = git_pointer(arena, path_join(arena, *worktree, "gitdir"), "");
        if (pointer)
            search_project(search, path_parent(arena, pointer), depth + 1);
    }
    search_modules(search, path_join(arena, folder, "modules"), depth);
}

static void search_git(struct search *search, const char *folder, int depth)
{
    struct arena *arena = search->arena;
    const char *git = path_join(arena, folder, ".git");
    struct stat status;
    if (look(search, git, &status) < 0) {
        if (git_is_repository(arena, folder))
            search_repository(search, folder, NULL, depth);
        return;
    }
    /* If ".git" is damaged, git takes a folder that looks like a repository for one. */
    if (git_is_repository(arena, folder))
        protect(search, path_join(arena, folder, "HEAD"), true);
    const char *target =
        is_folder(git) ? path_real(arena, git) : git_pointer(arena, git, "gitdir:");
    if (!S_ISDIR(status.st_mode)) {
        /* `git worktree add` and `git submodule` make such files, pointing into the repository. */
        bool regular = depth > 0 && target &&
                       (strstr(target, "/.git/worktrees/") || strstr(target, "/.git/modules/"));
        if (S_ISLNK(status.st_mode) && !listed(&search->found, git) && !is_lifted(search, git))
            *vec_push(arena, &search->found) = (struct protected_file){git, true};
        protect(search, git, !regular);
    }
    if (target && !equal(path_name(path_parent(arena, target)), "worktrees"))
        search_repository(search, target, folder, depth);
}

static void search_project(struct search *search, const char *folder, int depth)
{
    if (!folder || !first_visit(search, folder, depth))
        return;
    each_line (name, search->arena, data_protected)
        protect(search, path_join(search->arena, folder, name), false);
    search_git(search, folder, depth);
}

protected_list protected_find(struct arena *arena, const struct plan *plan)
{
    struct search search = {.arena = arena, .plan = plan};
    struct stat status;
    each (mount, plan->mounts) {
        if (!(mount->flags & MOUNT_PROJECT) || !(mount->flags & MOUNT_IS_FOLDER) ||
            !first_visit(&search, path_join(arena, mount->source, "."), 0))
            continue;
        search_project(&search, mount->source, 0);
        strings folders = subfolders(&search, mount->source);
        each (folder, folders) {
            protect(&search, path_join(arena, *folder, ".envrc"), false);
            if (look(&search, path_join(arena, *folder, ".git"), &status) == 0)
                search_project(&search, *folder, 1);
        }
    }
    /* A folder of sbx's that the operator mounted by name is theirs to write. */
    each (file, plan->protection.own_files) {
        const struct mount *around = writable_around(plan, *file, 0);
        if (around && path_below(*file, around->source))
            protect(&search, *file, strings_have(&plan->protection.planted, *file));
    }
    return search.found;
}

strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files)
{
    strings inside = {0}, aliases = {0};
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

/* By descriptor and without links, since another command may be changing the tree. */
static const char *set_aside(struct arena *arena, const char *path)
{
    const char *name;
    char token[7] = "";
    cleanup_fd int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_fd int parent = open_parent(root, path, &name);
    struct stat status;
    (void)random_token(token, sizeof token);
    const char *moved = arena_printf(arena, "%s.sbx-set-aside-%s", name, token);
    if (fstat(parent, &status) == 0 && !(status.st_mode & S_IWUSR))
        (void)file_set_mode(parent, ".", status.st_mode | S_IWUSR);
    return renameat(parent, name, parent, moved) == 0 ? moved : NULL;
}

protected_list protected_review(struct arena *arena, const struct plan *plan,
                                const protected_list *before, bool report_new, strings *notes)
{
    protected_list found = protected_find(arena, plan), kept = {0};
    each (file, found) {
        bool is_new = !listed(before, file->path);
        const char *moved = is_new && file->redirects ? set_aside(arena, file->path) : NULL;
        if (moved) {
            strings_add(arena, notes,
                        arena_printf(arena,
                                     "set aside the new %s as %s, because it would redirect "
                                     "git or sbx on the host (--unprotect keeps it)",
                                     quote_word(arena, file->path), quote_word(arena, moved)));
            continue;
        }
        if (is_new && report_new)
            strings_add(arena, notes,
                        arena_printf(arena,
                                     "new protected file %s: the host may run it on its "
                                     "own, so read it first",
                                     quote_word(arena, file->path)));
        *vec_push(arena, &kept) = *file;
    }
    return kept;
}

static bool matches_anywhere(const char *pattern, const char *path)
{
    for (const char *at = path; at; at = strchr(at, '/')) {
        at += *at == '/';
        if (fnmatch(pattern, at, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

bool protected_name(const char *path)
{
    cleanup_arena struct arena arena = {0};
    const char *name = path_name(path);
    each_line (line, &arena, data_protected)
        if (matches_anywhere(line, path))
            return true;
    if (equal(name, ".git") || equal(path, "HEAD"))
        return true;
    if (!matches_anywhere("*.git", path) || matches_anywhere("*.git/refs", path) ||
        matches_anywhere("*.git/logs", path))
        return arena.failed;
    return (matches_anywhere("hooks", path) && !ends_with(name, ".sample")) ||
           index_of(WORDS("config", "config.worktree", "commondir", "gitdir", "git-rebase-todo"),
                    name) >= 0;
}
