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
                             "the host (--unprotect keeps it)",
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

/* `git sparse-checkout` makes such a file, and the person may run that while a command does. */
static bool is_harmless(const char *path)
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
    return git_settings_change_is_harmless(&(struct buf){0}, &text);
}

struct protected_view protected_review(struct arena *arena, const struct plan *plan,
                                       const struct protected_view *before, unsigned flags,
                                       strings *notes)
{
    struct protected_view now = protected_find(arena, plan);
    const protected_list found = now.files;
    now.files = (protected_list){0};
    each (file, found) {
        bool is_suspect = (flags & REVIEW_SET_ASIDE) && file->redirects;
        if (is_suspect && was_absent(before, file->path)) {
            /* A process that still runs can rewrite it, so the next search judges it again. */
            if (is_harmless(file->path))
                *vec_push(arena, &now.absent) = file->path;
            else if (set_aside_with_note(arena, file->path, notes))
                continue;
        }
        if ((flags & REVIEW_REPORT_NEW) && !protected_is_listed(&before->files, file->path))
            note_new_file(arena, file->path, notes);
        *vec_push(arena, &now.files) = *file;
    }
    return now;
}
