/* Finds the repositories that the changes lie in or would make, and what git obeys in them. */
#include "caller/changes/git_protected.h"

#include "caller/changes/layer.h"
#include "common/base/path.h"
#include "common/git/git_settings.h"

#include <fnmatch.h>

#define SETTINGS_MAX MIB
#define PACKED_REFS_MAX (256 * MIB)

/* A path that cannot be looked at counts as present. */
static bool is_in_layer(struct arena *arena, int root, const char *folder, const char *name)
{
    struct stat status;
    if (layer_look(root, path_join(arena, folder, name), &status) < 0)
        return true;
    return status.st_mode != 0;
}

static bool is_in_either(struct arena *arena, const int roots[2], const char *folder,
                         const char *name)
{
    return is_in_layer(arena, roots[0], folder, name) || is_in_layer(arena, roots[1], folder, name);
}

/* Whether git would take the folder for a repository, if it had the files of both layers. */
static bool is_repository(const int roots[2], const char *folder)
{
    cleanup_arena struct arena arena = {0};
    if (equal(path_name(folder), ".git"))
        return true;
    if (!is_in_either(&arena, roots, folder, "HEAD"))
        return false;
    if (is_in_either(&arena, roots, folder, "commondir"))
        return true;
    return is_in_either(&arena, roots, folder, "objects") &&
           is_in_either(&arena, roots, folder, "refs");
}

/* Whether it is where git itself puts the repository of a work tree. */
static bool is_usual_place(const char *folder)
{
    const char *const *places = WORDS(".git", "*/.git", ".git/modules/*", "*/.git/modules/*",
                                      ".git/worktrees/*", "*/.git/worktrees/*");
    for (; *places; places++)
        if (fnmatch(*places, folder, 0) == 0)
            return true;
    return false;
}

static int read_both(const struct survey *survey, const struct change *change, struct buf *before,
                     struct buf *now, size_t limit)
{
    if (change->before && layer_read(survey->lower, change->path, S_IFREG, before, limit) < 0)
        return -1;
    if (change->contents) {
        buf_puts(now, change->contents);
        return now->failed ? -1 : 0;
    }
    if (!change->after)
        return 0;
    return layer_read(survey->upper, change->path, S_IFREG, now, limit);
}

static void add_replacements(struct buf *out, const struct buf *packed_refs)
{
    const char *line = buf_text(packed_refs);
    const char *end = line + packed_refs->length;
    while (line < end) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        size_t length = (size_t)(text_or(newline, end) - line);
        if (memmem(line, length, "refs/replace/", strlen("refs/replace/")))
            buf_add(out, line, length);
        line += length + 1;
    }
}

static bool packs_other_replacements(const struct survey *survey, const struct change *change)
{
    cleanup_buf struct buf before = {0}, now = {0}, old = {0}, new = {0};
    if (read_both(survey, change, &before, &now, PACKED_REFS_MAX) < 0)
        return true;
    add_replacements(&old, &before);
    add_replacements(&new, &now);
    if (old.failed || new.failed)
        return true;
    return old.length != new.length || memcmp(buf_text(&old), buf_text(&new), old.length) != 0;
}

/* `name` is the change's path within a repository. */
static bool is_obeyed(const struct survey *survey, const struct change *change, const char *name)
{
    const char *const *obeyed = WORDS(
        "config", "config.worktree", "commondir", "gitdir", "refs/replace", "info/grafts",
        "shallow", "info/attributes", "objects/info/alternates", "objects/info/http-alternates",
        "remotes", "branches", "rebase-merge/git-rebase-todo", "rebase-merge/strategy", "reftable");
    if (change_is_to_folder(change))
        return false;
    if (S_ISLNK(change->after))
        return true;
    if (path_within(name, "hooks"))
        return !ends_with(name, ".sample");
    if (equal(name, "packed-refs"))
        return packs_other_replacements(survey, change);
    for (; *obeyed; obeyed++)
        if (path_within(name, *obeyed))
            return true;
    return false;
}

/* Git obeys a bare repository as soon as it is run in that folder. */
static bool makes_bare_repository(const struct survey *survey, const struct change *change,
                                  const char *folder, const char *name)
{
    if (!change->after || index_of(WORDS("HEAD", "objects", "refs"), name) < 0)
        return false;
    if (is_usual_place(folder) || is_repository((int[]){survey->lower, survey->lower}, folder))
        return false;
    /* One question is enough. */
    if (equal(name, "HEAD"))
        return true;
    cleanup_arena struct arena arena = {0};
    return is_in_layer(&arena, survey->lower, folder, "HEAD");
}

static bool has_harmless_settings(const struct survey *survey, const struct change *change)
{
    cleanup_buf struct buf before = {0}, now = {0};
    mode_t usual_mode = change->before;
    if (!usual_mode)
        usual_mode = change->after & (S_IFREG | 0664);
    if (!S_ISREG(change->after) || change->after != usual_mode)
        return false;
    if (read_both(survey, change, &before, &now, SETTINGS_MAX) < 0)
        return false;
    return git_settings_change_is_harmless(&(struct field){buf_text(&before), before.length},
                                           &(struct field){buf_text(&now), now.length}, NULL);
}

static void mark(const struct survey *survey, struct change *change, const strings *repositories)
{
    bool is_harmless = false;
    each (folder, *repositories) {
        const char *name = change->path + strlen(*folder);
        name += strspn(name, "/");
        bool is_settings = equal(name, "config") || equal(name, "config.worktree");
        if (is_settings && is_usual_place(*folder)) {
            is_harmless = has_harmless_settings(survey, change);
            if (is_harmless)
                break;
        }
        if (is_obeyed(survey, change, name) ||
            makes_bare_repository(survey, change, *folder, name)) {
            change->is_protected = true;
            return;
        }
    }
    if (is_harmless)
        change->is_protected = false;
}

/* Brings the list of the repositories around `previous` up to date for `path`. */
static void find_repositories(struct survey *survey, strings *found, const char *previous,
                              const char *path)
{
    char folder[LAYER_PATH_MAX + 1];
    while (found->count) {
        const char *innermost = found->items[found->count - 1];
        if (!*innermost || path_below(path, innermost))
            break;
        found->count--;
    }
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        int length = (int)(slash - path);
        if (strncmp(previous, path, (size_t)length + 1) == 0)
            continue;
        snprintf(folder, sizeof folder, "%.*s", length, path);
        if (is_repository((int[]){survey->upper, survey->lower}, folder))
            strings_add(&survey->arena, found, folder);
    }
}

/* Part of a repository may be in a commit and the rest in files, so any HEAD counts. */
static bool may_be_in_repository(const struct survey *survey, const char *path)
{
    cleanup_arena struct arena arena = {0};
    if (equal(path_name(path), "HEAD"))
        return true;
    while (*path && !equal(path, "/")) {
        path = path_parent(&arena, path);
        if (is_in_either(&arena, (int[]){survey->upper, survey->lower}, path, "HEAD"))
            return true;
    }
    return arena.failed;
}

void git_protected_mark(struct survey *survey)
{
    strings repositories = {0};
    const char *previous = "";
    if (is_repository((int[]){survey->upper, survey->lower}, ""))
        strings_add(&survey->arena, &repositories, "");
    each (change, survey->changes) {
        find_repositories(survey, &repositories, previous, change->path);
        if (!change->blobs)
            mark(survey, change, &repositories);
        else if (may_be_in_repository(survey, change->path))
            change->is_protected = true;
        previous = change->path;
    }
}
