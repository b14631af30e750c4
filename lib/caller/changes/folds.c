/* Finds the ".git" folders, and those that the host's own ignore files name. */
#include "caller/changes/folds.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "common/base/path.h"
#include "common/git/libgit_store.h"

struct ignore_rules {
    bool are_known;
    struct libgit_store store;
    libgit_entries tracked[2]; /* By the host's index, and by the command's. */
};

static void ignore_rules_close(struct ignore_rules *rules)
{
    libgit_store_close(&rules->store);
}

static int read_tracked(struct view *view, int root, libgit_entries *entries)
{
    cleanup_fd int fd = layer_open(root, ".git/index");
    if (fd < 0 && errno == ENOENT && root == view->survey.upper)
        return 0;
    return libgit_read_index(&view->git, &view->survey.arena, fd, entries);
}

static int load_rules(struct ignore_rules *rules, struct view *view)
{
    struct stat index;
    if (layer_look(view->survey.lower, ".git/index", &index) < 0 || !index.st_mode)
        return -1;
    if (libgit_start(&view->git, NULL) < 0)
        return -1;
    if (read_tracked(view, view->survey.lower, &rules->tracked[0]) < 0)
        return -1;
    if (read_tracked(view, view->survey.upper, &rules->tracked[1]) < 0)
        return -1;
    return libgit_ignore_open(&rules->store, &view->git, view->changes.workspace);
}

static int compare_start(const void *prefix, const void *entry)
{
    return strncmp(prefix, ((const struct libgit_entry *)entry)->path, strlen(prefix));
}

/* `prefix` is a folder's path with a slash at its end. */
static bool is_ignored(struct ignore_rules *rules, const char *prefix)
{
    if (!rules->are_known)
        return false;
    for (size_t i = 0; i < COUNT(rules->tracked); i++) {
        const libgit_entries *files = &rules->tracked[i];
        if (!files->count)
            continue;
        if (bsearch(prefix, files->items, files->count, sizeof *files->items, compare_start))
            return false;
    }
    return libgit_is_ignored(&rules->store, prefix);
}

/* Finds the outermost folder to fold in `path`, but not among those that `checked` lies in too. */
static struct fold find_fold(struct arena *arena, struct ignore_rules *rules, const char *path,
                             const char *checked)
{
    char prefix[LAYER_PATH_MAX + 2];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - path);
        if (strncmp(checked, path, length + 1) == 0)
            continue;
        snprintf(prefix, sizeof prefix, "%.*s/", (int)length, path);
        bool is_git = equal(prefix, ".git/") || ends_with(prefix, "/.git/");
        if (is_git || is_ignored(rules, prefix))
            return (struct fold){.folder = arena_slice(arena, path, length), .is_ignored = !is_git};
    }
    return (struct fold){0};
}

static bool is_notable(const struct change *change)
{
    if (change->is_protected || change->conflict)
        return true;
    if (change->is_committed)
        return true;
    const char *name = path_name(change->path);
    bool is_settings = equal(name, "config") || equal(name, "config.worktree");
    return is_settings && git_folder_rest(change->path);
}

static void count_in(struct arena *arena, struct folds *folds, struct fold fold)
{
    for (size_t i = folds->folded.count; i > 0; i--) {
        struct fold *earlier = &folds->folded.items[i - 1];
        if (equal(earlier->folder, fold.folder)) {
            earlier->count++;
            return;
        }
        /* A folder's changes stand together, except for the refs that sbx adds at the end. */
        if (fold.is_ignored)
            break;
    }
    fold.count = 1;
    *vec_push(arena, &folds->folded) = fold;
}

int folds_make(struct folds *folds, struct view *view, sbx_error **err)
{
    __attribute__((cleanup(ignore_rules_close))) struct ignore_rules rules = {0};
    struct arena *arena = &view->survey.arena;
    struct fold fold = {0};
    const char *checked = "";
    *folds = (struct folds){0};
    if (!view->survey.changes.count)
        return 0;
    rules.are_known = load_rules(&rules, view) == 0;
    each (change, view->survey.changes) {
        const char *path = change->path;
        if (change_is_to_folder(change))
            path = arena_printf(arena, "%s/", path);
        if (!fold.folder || !path_below(path, fold.folder))
            fold = find_fold(arena, &rules, path, checked);
        checked = path;
        if (!fold.folder)
            *vec_push(arena, &folds->sources) = change;
        else if (is_notable(change))
            *vec_push(arena, &folds->notable) = change;
        else
            count_in(arena, folds, fold);
    }
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
