/*
 * Keeps git's index in step with the files that a command cannot write.
 *
 * Git would take a hidden file for emptied, so it is told to pass over it while commands run. And
 * where git cannot replace a file, it says so and still exits with 0. The next commit would then
 * undo the change, so that must fail the command.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "keeper/protect/protect_parts.h"

#define COMPARED_SIZE_MAX (8 * MIB)

static const char *index_of_checkout(struct arena *arena, const struct checkout *checkout)
{
    return path_join(arena, checkout->folder, "index");
}

/* Those of `paths` that lie in the tree, and not in its ".git", as the index would spell them. */
static strings within_tree(struct arena *arena, const char *tree, const strings *paths)
{
    strings relative = {0};
    each (path, *paths) {
        if (!path_below(*path, tree))
            continue;
        const char *rest = path_within(*path, tree);
        rest += strspn(rest, "/");
        if (!path_within(rest, ".git"))
            strings_add_once(arena, &relative, rest);
    }
    return relative;
}

static struct index_selection select_rows(const struct protector *protector, struct arena *arena,
                                          const char *index, const strings *paths)
{
    struct index_selection selection = {0};
    struct index_selection merged = {0};
    const struct project *project = project_around(protector, index);
    if (project && paths->count)
        (void)git_index_select(arena, project->store.folder, index, paths, &selection);
    each (row, selection.rows)
        if (!row->is_unmerged)
            *vec_push(arena, &merged.rows) = *row;
    return merged;
}

struct index_selection index_rows(const struct protector *protector, struct arena *arena,
                                  const char *index, const char *tree, const strings *paths)
{
    strings relative = within_tree(arena, tree, paths);
    return select_rows(protector, arena, index, &relative);
}

strings index_tracked(const struct protector *protector, struct arena *arena, const char *path)
{
    strings tracked = {0};
    each (checkout, protector->view.checkouts) {
        struct index_selection selection = {0};
        strings paths = within_tree(arena, checkout->tree, &(strings){&path, 1});
        if (paths.count)
            (void)git_index_select(arena, -1, index_of_checkout(arena, checkout), &paths,
                                   &selection);
        each (row, selection.rows)
            *vec_push(arena, &tracked) = path_join(arena, checkout->tree, row->path);
    }
    return tracked;
}

/* A note without an id stands for a path that is watched, and for all that may come below it. */
static struct index_selection take_notes(struct protector *protector,
                                         const struct checkout *checkout, const strings *watched)
{
    struct arena *arena = &protector->index_arena;
    strings paths = within_tree(arena, checkout->tree, watched);
    if (!paths.count)
        return (struct index_selection){0};
    struct index_note note = {.index = index_of_checkout(arena, checkout),
                              .tree = arena_copy(arena, checkout->tree)};
    struct index_selection selection = select_rows(protector, arena, note.index, &paths);
    each (path, paths) {
        note.path = *path;
        *vec_push(arena, &protector->index_notes) = note;
    }
    each (row, selection.rows) {
        note.path = row->path;
        note.id = row->id;
        *vec_push(arena, &protector->index_notes) = note;
    }
    return selection;
}

static bool is_hidden(const struct protector *protector, const char *path)
{
    each (mask, protector->masks)
        if (path_within(path, *mask))
            return true;
    return false;
}

/* The marks are saved first, so that the next run can undo this if sbx is killed. */
static void pass_over_hidden(struct protector *protector, const struct checkout *checkout,
                             const struct index_selection *selection)
{
    cleanup_arena struct arena arena = {0};
    const char *index = index_of_checkout(&arena, checkout);
    strings paths = {0};
    each (row, selection->rows)
        if (!row->is_passed_over &&
            is_hidden(protector, path_join(&arena, checkout->tree, row->path)))
            *vec_push(&arena, &paths) = row->path;
    if (!paths.count || arena.failed)
        return;
    struct pending_store *store = &project_around(protector, index)->store;
    each (path, paths)
        store_set_mark(store, (struct host_mark){index, *path}, true);
    (void)store_save(store);
    if (git_index_pass_over(index, &paths, true) == 0)
        return;
    const char *cause = strerror(errno);
    if (errno == EEXIST)
        cause = "index.lock exists";
    else if (errno == ENOTSUP)
        cause = "the index is split";
    news_note(protector, "git takes the hidden %s for emptied, so do not stage it (%s)",
              news_path(protector, path_join(&arena, checkout->tree, paths.items[0])), cause);
}

static void watch_checkout(struct protector *protector, const struct checkout *checkout,
                           const strings *watched)
{
    struct index_selection selection = take_notes(protector, checkout, watched);
    pass_over_hidden(protector, checkout, &selection);
}

void index_watch_begin(struct protector *protector)
{
    cleanup_arena struct arena arena = {0};
    strings watched = {0};
    arena_free(&protector->index_arena);
    protector->index_notes = (__typeof__(protector->index_notes)){0};
    each (mask, protector->masks)
        *vec_push(&arena, &watched) = *mask;
    each_watched (file, protector)
        if (file->guard == GUARD_READ_ONLY && !protected_is_gits_own(file->kind))
            *vec_push(&arena, &watched) = file->path;
    each (checkout, protector->view.checkouts)
        watch_checkout(protector, checkout, &watched);
    if (protector->overlay.tree)
        watch_checkout(protector, &protector->overlay, &watched);
}

void index_watch_add(struct protector *protector, const char *path)
{
    each (note, protector->index_notes)
        if (!note->id && ends_with(path, note->path) && path_below(path, note->tree))
            return;
    each (checkout, protector->view.checkouts)
        (void)take_notes(protector, checkout, &(strings){&path, 1});
}

/* Whether the host's file is what `id` names. No id names a missing file. */
static bool is_version(struct arena *arena, const char *path, const char *id)
{
    cleanup_buf struct buf content = {0};
    if (!id)
        return !file_exists(AT_FDCWD, path);
    const char *link = path_link(arena, AT_FDCWD, path);
    if (link)
        return git_id_names(id, link, strlen(link));
    if (file_read(AT_FDCWD, path, &content, COMPARED_SIZE_MAX) < 0)
        return false;
    return git_id_names(id, buf_text(&content), content.length);
}

static void check_hidden(struct protector *protector, const char *path, const char *before,
                         const char *now)
{
    cleanup_arena struct arena arena = {0};
    const char *name = news_path(protector, path);
    if (!now || is_version(&arena, path, now))
        return;
    if (!git_id_names(now, "", 0))
        news_loss(protector,
                  "git has moved on to another version of %s, but the file is hidden and stays as "
                  "it was (restore it on the host before you commit there)",
                  name);
    else if (before)
        news_loss(protector, "git has staged the hidden %s as emptied (undo that with git reset)",
                  name);
    else
        news_note(protector,
                  "git has added the hidden %s as an empty file (git rm --cached it, and name it "
                  "in .gitignore)",
                  name);
}

static void check_path(struct protector *protector, const char *path, const char *before,
                       const char *now)
{
    cleanup_arena struct arena arena = {0};
    if (before == now || equal(before, now))
        return;
    if (is_hidden(protector, path)) {
        check_hidden(protector, path, before, now);
        return;
    }
    if (is_version(&arena, path, now))
        return;
    if (before && !is_version(&arena, path, before))
        return;
    news_loss(protector,
              "git has moved on to another version of %s, but could not replace the protected "
              "file, so the next commit may undo that (on the host: git restore or remove it; "
              "--unprotect or a cow workspace avoids this)",
              news_path(protector, path));
}

static const char *id_in(const struct index_selection *selection, const char *path)
{
    each (row, selection->rows)
        if (equal(row->path, path))
            return row->id;
    return NULL;
}

/* `notes` are all those of one index. */
static void check_index(struct protector *protector, const struct index_note *notes, size_t count)
{
    cleanup_arena struct arena arena = {0};
    struct index_selection before = {0};
    strings paths = {0};
    for (size_t i = 0; i < count; i++) {
        if (notes[i].id)
            *vec_push(&arena, &before.rows) =
                (struct index_row){.path = notes[i].path, .id = notes[i].id};
        else
            *vec_push(&arena, &paths) = notes[i].path;
    }
    struct index_selection now = select_rows(protector, &arena, notes->index, &paths);
    each (row, now.rows)
        check_path(protector, path_join(&arena, notes->tree, row->path), id_in(&before, row->path),
                   row->id);
    each (row, before.rows)
        if (!id_in(&now, row->path))
            check_path(protector, path_join(&arena, notes->tree, row->path), row->id, NULL);
}

void index_watch_check(struct protector *protector)
{
    const struct index_note *notes = protector->index_notes.items;
    size_t first = 0;
    for (size_t i = 1; i <= protector->index_notes.count; i++) {
        if (i < protector->index_notes.count && notes[i].index == notes[first].index)
            continue;
        check_index(protector, notes + first, i - first);
        first = i;
    }
    /* Each change is told once. */
    if (protector->has_processes && protector->index_notes.count)
        index_watch_begin(protector);
    else
        protector->index_notes.count = 0;
}
