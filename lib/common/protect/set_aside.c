/* Deals with the protected files that a command has created: no guard covers a missing file. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/protect/git_settings.h"
#include "common/protect/protected.h"

#define HARMLESS_SIZE_MAX (4 * KIB)

/* A command could take the write permission off a folder to keep its file in place. */
static void make_writable(int folder)
{
    struct stat status;
    if (fstat(folder, &status) < 0)
        return;
    if (!(status.st_mode & S_IWUSR))
        (void)file_set_mode(folder, ".", status.st_mode | S_IWUSR);
}

/*
 * Renames a file within its folder, and returns the new name or NULL. It follows no link: another
 * command could swap a folder on the way for one, to have a file elsewhere on the host renamed.
 */
static const char *set_aside(struct arena *arena, const char *path)
{
    const char *name;
    char token[7] = "";
    cleanup_fd int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_fd int parent = open_parent(root, path, &name);
    (void)random_token(token, sizeof token);
    const char *new_name = arena_printf(arena, "%s.sbx-set-aside-%s", name, token);
    make_writable(parent);
    if (renameat(parent, name, parent, new_name) < 0)
        return NULL;
    return new_name;
}

static bool set_aside_with_note(struct arena *arena, const char *path, strings *notes)
{
    const char *new_name = set_aside(arena, path);
    if (!new_name)
        return false;
    strings_add(arena, notes,
                arena_printf(arena,
                             "set aside the new %s as %s, because it would redirect git or sbx on "
                             "the host (if it is yours, rename it back; --unprotect keeps it)",
                             quote_word(arena, path), quote_word(arena, new_name)));
    return true;
}

static void note_new_file(struct arena *arena, const char *path, strings *notes)
{
    strings_add(arena, notes,
                arena_printf(arena,
                             "new protected file %s: the host may run it on its own, so read it "
                             "first",
                             quote_word(arena, path)));
}

/*
 * A command chooses where its own git files point. Only what an earlier search saw to be absent may
 * be moved, or it could have any file renamed, and so take it out from under its guard.
 */
static bool was_absent(const struct protected_view *before, const char *path)
{
    struct stat status;
    if (file_look(AT_FDCWD, path, &status) < 0)
        return false;
    each (absent, before->absent) {
        if (path_within(path, *absent))
            return true;
        if (S_ISLNK(status.st_mode) && path_below(*absent, path))
            return true;
    }
    return false;
}

static bool adds_only_harmless(const char *core_setting, const struct buf *text)
{
    cleanup_buf struct buf known = {0};
    buf_printf(&known, "[core]\n%s\n", core_setting);
    return !known.failed && git_settings_change_is_harmless(&known, text);
}

static const char *former_tree(const struct protected_view *before, const char *folder)
{
    each (tree, before->trees)
        if (equal(tree->folder, folder))
            return tree->value;
    return NULL;
}

/*
 * `git sparse-checkout` makes such a file, and the person may run that while a command does. Git
 * then moves core.bare, or core.worktree with the value `tree`, into it.
 */
static bool is_harmless(struct arena *arena, const char *path, const char *tree)
{
    cleanup_buf struct buf text = {0};
    struct stat status;
    if (!equal(path_name(path), "config.worktree"))
        return false;
    if (file_look(AT_FDCWD, path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    /* It could be rewritten under its other name, where no guard would lie. */
    if (status.st_nlink > 1)
        return false;
    if (file_read(AT_FDCWD, path, &text, HARMLESS_SIZE_MAX) < 0)
        return false;
    if (adds_only_harmless("", &text) || adds_only_harmless("bare = true", &text))
        return true;
    /* Only a value on one line, which git writes without quotes, stands for one setting. */
    if (!tree || strchr(tree, '\n'))
        return false;
    return adds_only_harmless(arena_printf(arena, "worktree = %s", tree), &text);
}

/* Returns whether the file is gone. A process that still runs can rewrite a harmless one. */
static bool set_aside_or_watch(struct arena *arena, const char *path,
                               const struct protected_view *before, struct protected_view *now,
                               strings *notes)
{
    const char *folder = path_parent(arena, path);
    const char *tree = former_tree(before, folder);
    if (!is_harmless(arena, path, tree))
        return set_aside_with_note(arena, path, notes);
    *vec_push(arena, &now->absent) = path;
    if (tree)
        *vec_push(arena, &now->trees) = (struct tree_setting){folder, arena_copy(arena, tree)};
    return false;
}

struct protected_view protected_review(struct arena *arena, const struct plan *plan,
                                       const struct protected_view *before, strings *notes)
{
    struct protected_view now = protected_find(arena, plan);
    const protected_list found = now.files;
    now.files = (protected_list){0};
    each (file, found) {
        bool is_planted = file->redirects && was_absent(before, file->path);
        if (is_planted && set_aside_or_watch(arena, file->path, before, &now, notes))
            continue;
        if (!protected_is_listed(&before->files, file->path))
            note_new_file(arena, file->path, notes);
        *vec_push(arena, &now.files) = *file;
    }
    return now;
}
