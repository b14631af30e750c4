/*
 * Searches the writable mounts for protected files. It reads only the top of each project, its
 * folders one level down, and what git's own files lead to, so that its cost does not grow with the
 * project.
 */
#include "common/protect/protected.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/data/data.h"
#include "common/git/git_index.h"
#include "common/protect/protected_search.h"

#include <strings.h>

typedef void visitor(struct protected_search *search, const char *folder);

static visitor visit_project, visit_repository;

static bool is_project(const struct mount *mount)
{
    return (mount->flags & MOUNT_PROJECT) && (mount->flags & MOUNT_IS_FOLDER);
}

/* The top of a mount is not nested, even if a remote or a worktree's repository leads to it. */
static bool awaits_own_visit(const struct protected_search *search, const char *folder)
{
    each (mount, search->plan->mounts)
        if (is_project(mount) && equal(mount->source, folder))
            return true;
    return false;
}

static void descend(struct protected_search *search, visitor *visit, const char *folder)
{
    if (!folder || (visit == visit_project && awaits_own_visit(search, folder)))
        return;
    search->depth++;
    visit(search, folder);
    search->depth--;
}

/* Some file systems take any case for a name. */
static bool may_have(const struct listing *listing, const char *path)
{
    size_t length = strcspn(path, "/");
    if (!listing->is_whole)
        return true;
    each (name, listing->names)
        if (strncasecmp(*name, path, length) == 0 && !(*name)[length])
            return true;
    return false;
}

static void protect_names(struct protected_search *search, const char *folder,
                          const struct listing *listing, bool is_top)
{
    each (line, search->names) {
        const char *name = protected_pattern(*line);
        if ((is_top || name == *line) && may_have(listing, name))
            search_protect_in(search, folder, name, PROTECTED_FILE);
    }
    *vec_push(search->arena, &search->found->listed) = folder;
}

/* Where a one-line file such as ".git" or "commondir" leads, or NULL. */
static const char *follow_pointer(struct protected_search *search, const char *file,
                                  const char *prefix)
{
    cleanup_buf struct buf text = {0};
    search_witness(search, file);
    if (file_read(AT_FDCWD, file, &text, PATH_MAX) < 0)
        return NULL;
    const char *target = after(buf_text(&text), prefix);
    if (!target)
        return NULL;
    target = text_trim(search->arena, target);
    if (*target != '/')
        target = path_join(search->arena, path_parent(search->arena, file), target);
    return search_follow(search, target);
}

/* Protects what git obeys in the folder with a HEAD. Returns the folder with the objects. */
static const char *protect_git_folder(struct protected_search *search, const char *folder)
{
    struct arena *arena = search->arena;
    bool is_worktree = equal(path_name(path_parent(arena, folder)), "worktrees");
    search_protect_in(search, folder, "commondir",
                      is_worktree ? PROTECTED_COMMONDIR : PROTECTED_REDIRECT);
    if (is_worktree)
        search_protect_in(search, folder, "gitdir", PROTECTED_BACKLINK);
    if (search_follow(search, path_join(arena, folder, "rebase-merge"))) {
        search_protect_in(search, folder, "rebase-merge/git-rebase-todo", PROTECTED_TODO);
        search_protect_in(search, folder, "rebase-merge/strategy", PROTECTED_STRATEGY);
    }
    search_protect_in(search, folder, "sequencer/opts", PROTECTED_STRATEGY);
    return text_or(follow_pointer(search, path_join(arena, folder, "commondir"), ""), folder);
}

/* Protects the files that a repository's settings and hooks are in, and returns the settings. */
static git_settings protect_settings(struct protected_search *search, const char *folder,
                                     const char *common)
{
    struct arena *arena = search->arena;
    git_settings settings = {0};
    search_read_settings(search, path_join(arena, common, "config"), &settings);
    search_read_settings(search, path_join(arena, folder, "config.worktree"), &settings);
    search_protect_hooks(search, path_join(arena, common, "hooks"), PROTECTED_HOOKS);
    return settings;
}

/* Protects and reads it, the first time that the search comes to it. */
static struct git_folder read_git_folder(struct protected_search *search, const char *path)
{
    each (known, search->git_folders)
        if (equal(known->path, path))
            return *known;
    struct git_folder folder = {.path = path, .common = protect_git_folder(search, path)};
    folder.settings = protect_settings(search, path, folder.common);
    *vec_push(search->arena, &search->git_folders) = folder;
    return folder;
}

static bool has_entry(struct protected_search *search, const char *folder, const char *name)
{
    struct stat status;
    return search_look(search, path_join(search->arena, folder, name), &status) == 0;
}

/* Visits each folder in `parent`. A link among them could lead to a command's own repository. */
static void visit_each(struct protected_search *search, const char *parent, visitor *visit)
{
    const char *real = search_follow(search, parent);
    if (!real || !search_may_go_on(search, real))
        return;
    struct listing listing = search_list(search, real, false);
    each (folder, listing.folders)
        descend(search, visit, *folder);
    each (link, listing.links)
        descend(search, visit, search_follow(search, *link));
}

/* A submodule's name may have several parts, each a folder. One part could be called "HEAD". */
static void visit_module(struct protected_search *search, const char *folder)
{
    struct stat status;
    for (const char *const *name = WORDS("HEAD", "config"); *name; name++) {
        const char *path = path_join(search->arena, folder, *name);
        if (search_look(search, path, &status) == 0 && !S_ISDIR(status.st_mode)) {
            visit_repository(search, folder);
            return;
        }
    }
    visit_each(search, folder, visit_module);
}

/* Protects a repository's own files, and visits its worktrees and submodules. */
static void visit_repository(struct protected_search *search, const char *folder)
{
    struct arena *arena = search->arena;
    /* A bare repository is also visited as a project, so this visit goes by another path. */
    if (!search_first_visit(search, path_join(arena, folder, "HEAD")))
        return;
    struct git_folder git = read_git_folder(search, folder);
    /* A bare repository's hooks run in its own folder. */
    bool is_bare = equal(git_config_get(&git.settings, "core.bare"), "true");
    search_follow_settings(search, &git.settings, is_bare ? folder : NULL);
    if (!equal(git.common, folder))
        visit_repository(search, git.common);

    const char *tree = git_config_get(&git.settings, "core.worktree");
    if (tree)
        descend(search, visit_project, search_follow(search, path_clean(arena, folder, tree)));
    const char *dot_git = follow_pointer(search, path_join(arena, folder, "gitdir"), "");
    if (dot_git)
        descend(search, visit_project, path_parent(arena, dot_git));
    visit_each(search, path_join(arena, folder, "worktrees"), visit_repository);
    visit_each(search, path_join(arena, folder, "modules"), visit_module);
}

/* `git status` enters each folder that the index calls a submodule, with or without .gitmodules. */
static void visit_gitlinks(struct protected_search *search, const struct checkout *checkout)
{
    const struct search_hooks *hooks = search->hooks;
    struct index_selection gitlinks;
    const char *index = search_follow(search, path_join(search->arena, checkout->folder, "index"));
    if (!index)
        return;
    int cache = -1;
    if (hooks && hooks->cache_for)
        cache = hooks->cache_for(hooks->context, index);
    search_witness(search, index);
    if (git_index_select(search->arena, cache, index, NULL, &gitlinks) < 0)
        search->found->unsearched = index;
    if (gitlinks.shared)
        search_witness(search, gitlinks.shared);
    each (gitlink, gitlinks.rows) {
        const char *folder = path_join(search->arena, checkout->tree, gitlink->path);
        if (has_entry(search, folder, ".git"))
            descend(search, visit_project, path_real(search->arena, folder));
    }
}

/*
 * A command could damage ".git", and git would then try the folder around it. That is a repository
 * if it has "HEAD" with "commondir", or with "objects" and "refs". Each could be the last to come.
 */
static bool passes_for_repository(struct protected_search *search, const char *folder)
{
    if (!has_entry(search, folder, "HEAD"))
        return false;
    return git_is_repository(search->arena, folder) || has_entry(search, folder, "commondir");
}

static void protect_from_becoming_repository(struct protected_search *search, const char *folder)
{
    for (const char *const *name = WORDS("commondir", "HEAD", "objects", "refs"); *name; name++) {
        if (!passes_for_repository(search, folder))
            return;
        search_protect_in(search, folder, *name, PROTECTED_REDIRECT);
    }
}

/* The folder to which a project's ".git" leads, be it a folder, a link or a file; or NULL. */
static const char *find_git_folder(struct protected_search *search, const char *tree)
{
    struct stat status;
    const char *dot_git = search_follow(search, path_join(search->arena, tree, ".git"));
    if (!dot_git || search_look(search, dot_git, &status) < 0)
        return NULL;
    if (S_ISDIR(status.st_mode))
        return dot_git;
    search_protect(search, dot_git, PROTECTED_POINTER);
    return follow_pointer(search, dot_git, "gitdir:");
}

/* A push runs the hooks of a repository that a remote names by its path. */
static void visit_remotes(struct protected_search *search, const git_settings *settings,
                          const char *tree)
{
    each (setting, *settings) {
        if (!equal(setting->key, "remote.url") && !equal(setting->key, "remote.pushurl"))
            continue;
        const char *path = text_or(after(setting->value, "file://"), setting->value);
        bool is_url = path[strcspn(path, ":/")] == ':';
        path = path_clean(search->arena, tree, path);
        if (!is_url && writable_mount_around(search->plan, path, MOUNT_PROJECT))
            descend(search, visit_project, search_follow(search, path));
    }
}

static struct checkout visit_checkout(struct protected_search *search, const char *tree,
                                      const char *folder)
{
    struct git_folder git = read_git_folder(search, folder);
    struct checkout checkout = {
        .tree = tree, .folder = folder, .common = git.common, .is_nested = search->depth > 0};
    *vec_push(search->arena, &search->found->checkouts) = checkout;
    protect_from_becoming_repository(search, tree);
    search_follow_settings(search, &git.settings, tree);
    search_follow_settings(search, &search->user_settings, tree);
    visit_remotes(search, &git.settings, tree);
    return checkout;
}

static void visit_project(struct protected_search *search, const char *folder)
{
    if (!search_first_visit(search, folder))
        return;
    /* These come first, because a file that git's settings name may lie in one of them. */
    struct listing listing = search_list(search, folder, true);
    protect_names(search, folder, &listing, true);
    const char *git_folder = find_git_folder(search, folder);
    if (git_folder) {
        struct checkout checkout = visit_checkout(search, folder, git_folder);
        visit_repository(search, git_folder);
        visit_gitlinks(search, &checkout);
    } else if (passes_for_repository(search, folder)) {
        visit_repository(search, folder);
    }
}

static void visit_subfolder(struct protected_search *search, const char *folder)
{
    struct listing listing = search_list(search, folder, true);
    bool is_checkout = may_have(&listing, ".git") && has_entry(search, folder, ".git");
    bool is_bare = may_have(&listing, "HEAD") && passes_for_repository(search, folder);
    if (is_checkout || is_bare)
        visit_project(search, folder);
    else
        protect_names(search, folder, &listing, false);
}

/* Searches the folders directly in a mounted one. */
static void visit_subfolders(struct protected_search *search, const char *top)
{
    if (!search_first_visit(search, path_join(search->arena, top, ".")))
        return;
    strings folders = search_list(search, top, false).folders;
    each (folder, folders)
        if (!equal(path_name(*folder), ".git"))
            descend(search, visit_subfolder, *folder);
}

/* One of sbx's own files or folders stays writable if the operator mounted exactly that path. */
static void protect_own_file(struct protected_search *search, const char *path)
{
    const struct mount *around = writable_mount_around(search->plan, path, 0);
    if (!around || !path_below(path, around->source))
        return;
    if (strings_have(&search->plan->protection.planted, path))
        search_protect(search, path, PROTECTED_OWN_FOLDER);
    else
        search_protect(search, path, PROTECTED_OWN);
}

void protected_find(struct arena *arena, const struct plan *plan, const struct search_hooks *hooks,
                    struct protected_view *view)
{
    struct protected_search search = {.arena = arena, .plan = plan, .hooks = hooks, .found = view};
    *view = (struct protected_view){0};
    witnesses_begin(&view->witnesses);
    each_line (name, arena, data_protected)
        *vec_push(arena, &search.names) = name;
    each (file, plan->protection.own_files)
        protect_own_file(&search, *file);
    each (file, plan->protection.git_settings)
        search_read_settings(&search, *file, &search.user_settings);
    search_follow_settings(&search, &search.user_settings, NULL);
    /* A linked worktree comes before its repository, which would lead to it as to a nested one. */
    each (mount, plan->mounts)
        if (is_project(mount) && has_entry(&search, mount->source, ".git"))
            visit_project(&search, mount->source);
    each (mount, plan->mounts)
        if (is_project(mount))
            visit_project(&search, mount->source);
    each (mount, plan->mounts)
        if (is_project(mount))
            visit_subfolders(&search, mount->source);
    text_set_free(&search.visited);
    text_set_free(&search.listed);
    text_set_free(&search.witnessed);
}
