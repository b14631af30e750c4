/* Deals with the protected files that a command has created: no guard covers a missing file. */
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/protect/protected.h"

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

protected_list protected_review(struct arena *arena, const struct plan *plan,
                                const protected_list *before, bool report_new, strings *notes)
{
    protected_list found = protected_find(arena, plan);
    protected_list kept = {0};
    each (file, found) {
        if (!protected_is_listed(before, file->path)) {
            if (file->redirects && set_aside_with_note(arena, file->path, notes))
                continue;
            if (report_new)
                note_new_file(arena, file->path, notes);
        }
        *vec_push(arena, &kept) = *file;
    }
    return kept;
}
