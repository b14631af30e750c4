/* Decides which changes to a protected file on the host may be a command's, and not the person's.
 */
#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/data/data.h"
#include "keeper/protect/protect_parts.h"

/* A sandbox dies with its keeper, so its commands wrote nothing long after the keeper's last look.
 */
#define LAST_WRITE_AFTER_LOOK UINT64_C(10000000000)

static bool is_listed_folder(const struct protected_view *view, const char *path, size_t length)
{
    each (folder, view->listed)
        if (strlen(*folder) == length && strncmp(*folder, path, length) == 0)
            return true;
    return false;
}

/* Whether the last search would have found a file by this name. */
static bool has_searched_name(const struct protector *protector, const struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    each_line (line, &arena, data_protected) {
        const char *ending = arena_printf(&arena, "/%s", protected_pattern(line));
        if (!ends_with(file->path, ending))
            continue;
        size_t length = strlen(file->path) - strlen(ending);
        bool is_only_for_top = *line == '/';
        if (is_only_for_top && length != strlen(file->project->path))
            continue;
        if (is_listed_folder(&protector->view, file->path, length))
            return true;
    }
    return false;
}

/* Whether it lies in the ".git" of a folder that the last search saw to have none. */
static bool is_in_new_repository(const struct protected_view *view, const char *path)
{
    const char *dot_git = strstr(path, "/.git/");
    if (!dot_git)
        return false;
    size_t length = (size_t)(dot_git - path);
    each (checkout, view->checkouts)
        if (strlen(checkout->tree) == length && after(path, checkout->tree))
            return false;
    return is_listed_folder(view, path, length);
}

static bool was_absent(const struct protector *protector, const struct watched *file)
{
    each (absent, protector->view.absent)
        if (path_within(file->path, *absent))
            return true;
    return has_searched_name(protector, file) || is_in_new_repository(&protector->view, file->path);
}

/*
 * A command decides what git's files lead to. So of a file that is only now found to be protected,
 * nothing counts as its work that is older than sbx's first run in the project.
 */
static void blame_own_commands(struct protector *protector, const struct watched *file,
                               struct blame *blame)
{
    if (!file->is_exposed)
        return;
    if (!file->is_suspect && !activity_is_seen(protector))
        return;
    blame->is_ours = true;
    blame->was_absent = file->is_new && was_absent(protector, file);
    blame->from = 0;
    if (file->is_new && !blame->was_absent)
        blame->from = file->project->store.first_run;
    blame->until = NEVER;
}

static const struct journal_row *find_row(const struct peer *peer, const char *path)
{
    each (row, peer->rows)
        if (path_within(path, row->path))
            return row;
    return NULL;
}

static void blame_dead_peer(const struct watched *file, const struct peer *peer, bool is_listed,
                            struct blame *blame)
{
    uint64_t from = peer->checked_until;
    uint64_t until = peer->checked_until + LAST_WRITE_AFTER_LOOK;
    /* Its last act may have been to lead git to a repository that it had made earlier. */
    if (!is_listed && file->is_nested && protected_is_gits_own(file->kind))
        from = file->project->store.first_run;
    if (file->kind == PROTECTED_REDIRECT)
        until = NEVER;
    if (!is_listed && file->kind == PROTECTED_OWN_FOLDER)
        blame->was_absent = true;
    blame->from = smaller(blame->from, from);
    blame->until = larger(blame->until, until);
}

static void blame_peer(const struct protector *protector, const struct watched *file,
                       const struct peer *peer, struct blame *blame)
{
    const struct journal_row *row = find_row(peer, file->path);
    if (row && row->guarded && (row->guarded == file->inode || !equal(row->path, file->path)))
        return;
    if (peer->is_dead) {
        blame_dead_peer(file, peer, row != NULL, blame);
        return;
    }
    uint64_t first_seen = file->waiting_since ? file->waiting_since : protector->look_began;
    uint64_t from = peer->checked_until;
    if (!row && protected_is_gits_own(file->kind) && peer->checked_until <= first_seen)
        from = file->project->store.first_run;
    if (!protector->is_tired_of_peers) {
        blame->awaited_from = smaller(blame->awaited_from, from);
        return;
    }
    blame->from = smaller(blame->from, from);
    blame->until = NEVER;
}

struct blame blame_find(struct protector *protector, const struct watched *file)
{
    struct blame blame = {.from = NEVER, .awaited_from = NEVER};
    /* No command can write a hidden file, and none may have sbx move one. */
    if (watched_is_masked(protector, file))
        return blame;
    blame_own_commands(protector, file, &blame);
    journal_read_peers(file->project);
    each (peer, file->project->peers)
        blame_peer(protector, file, peer, &blame);
    return blame;
}

bool blame_covers(const struct blame *blame, const struct edit *edit)
{
    if (!edit->after.mode)
        return blame->is_ours;
    uint64_t changed = file_time(edit->after.changed);
    return blame->from <= changed && changed <= blame->until;
}

bool blame_must_wait(const struct blame *blame, const struct edit *edit)
{
    return edit->after.mode && file_time(edit->after.changed) >= blame->awaited_from;
}
