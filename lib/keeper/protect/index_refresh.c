/*
 * Tells git's index which inode each tracked protected file has.
 *
 * Git takes a file with another inode for modified, until a command such as `git status` has read
 * it. `git merge --abort`, `git sparse-checkout` and `git diff-index` do not read it. So the index
 * gets the stand-ins' inodes whenever git starts inside, and the host's again afterwards.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "keeper/protect/protect_parts.h"

struct refreshing {
    struct protector *protector;
    struct arena arena;
    bool is_for_commands;
};

static const struct watched *watched_around(const struct protector *protector, const char *path)
{
    each_watched (file, protector)
        if (path_within(path, file->path))
            return file;
    return NULL;
}

/* Opens the folder in which git will find the host's `path`. */
static int open_folder(struct refreshing *work, const char *path, const char **name)
{
    const struct watched *file = watched_around(work->protector, path);
    if (!file || !work->is_for_commands || file->guard != GUARD_STAND_IN)
        return snapshot_open_parent(AT_FDCWD, path, name);
    const char *copy =
        arena_printf(&work->arena, "%u%s", file->stand_in, path + strlen(file->path));
    return snapshot_open_parent(work->protector->stand_ins, copy, name);
}

static void check_row(struct refreshing *work, const char *tree, const struct index_row *row,
                      refresh_list *stale)
{
    struct index_refresh refresh = {.path = row->path, .id = row->id};
    struct stat *status = &refresh.status;
    const char *name;
    snapshot version;
    cleanup_arena struct arena arena = {0};
    cleanup_fd int folder = open_folder(work, path_join(&work->arena, tree, row->path), &name);
    if (folder < 0 || fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (row->stamp == index_stamp(status->st_ino, (uint64_t)status->st_ctim.tv_sec))
        return;
    struct snapshot_reader reader = {
        .arena = &arena, .entries_left = 1, .bytes_left = SNAPSHOT_BYTES_MAX};
    if (S_ISDIR(status->st_mode) || snapshot_read(&reader, folder, name, &version) < 0)
        return;
    if (version.count && git_id_names(row->id, version.items->data, version.items->size))
        *vec_push(&work->arena, stale) = refresh;
}

/* After a failure git only has to read the files, or says that they are modified. */
static void refresh_checkout(struct refreshing *work, const struct checkout *checkout,
                             const strings *files)
{
    refresh_list stale = {0};
    struct index_selection tracked = index_rows(work->protector, &work->arena, checkout, files);
    each (row, tracked.rows)
        if (!row->is_passed_over)
            check_row(work, checkout->tree, row, &stale);
    const char *index = path_join(&work->arena, checkout->folder, "index");
    if (stale.count && !work->arena.failed)
        (void)git_index_refresh(index, &stale);
}

static void refresh_all(struct protector *protector, bool is_for_commands)
{
    struct refreshing work = {.protector = protector, .is_for_commands = is_for_commands};
    strings files = {0};
    each_watched (file, protector)
        if (!file->is_opaque && !watched_is_masked(protector, file))
            *vec_push(&work.arena, &files) = file->path;
    each (checkout, protector->view.checkouts)
        refresh_checkout(&work, checkout, &files);
    arena_free(&work.arena);
}

void protector_expect_program(struct protector *protector, const char *path)
{
    const char *name = path_name(path);
    if (!protector->plan->protection.has_stand_ins || !equal(name, "git"))
        return;
    protector->has_run_git = true;
    refresh_all(protector, true);
}

void index_refresh_for_host(struct protector *protector)
{
    if (protector->has_run_git)
        refresh_all(protector, false);
    protector->has_run_git = false;
}
