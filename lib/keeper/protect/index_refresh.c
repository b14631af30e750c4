/*
 * Tells git's index which inode each tracked protected file has.
 *
 * Git takes a file with another inode for modified, until a command such as `git status` has read
 * it. `git merge --abort`, `git sparse-checkout` and `git diff-index` do not read it. So the index
 * gets the stand-ins' inodes whenever git starts inside or a stand-in comes while it runs, and the
 * host's again afterwards.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "keeper/protect/protect_parts.h"

struct refreshing {
    struct protector *protector;
    struct arena arena;
    strings files; /* The protected ones that git can read. */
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
static void refresh_index(struct refreshing *work, const struct checkout *checkout,
                          const char *name)
{
    struct protector *protector = work->protector;
    refresh_list stale = {0};
    const char *index = path_join(&work->arena, checkout->folder, name);
    struct index_selection tracked =
        index_rows(protector, &work->arena, index, checkout->tree, &work->files);
    each (row, tracked.rows)
        if (!row->is_passed_over)
            check_row(work, checkout->tree, row, &stale);
    if (stale.count && !work->arena.failed)
        (void)git_index_refresh(index, &stale);
}

static void list_files(struct refreshing *work)
{
    each_watched (file, work->protector)
        if (!file->is_opaque && !watched_is_masked(work->protector, file))
            *vec_push(&work->arena, &work->files) = file->path;
}

static void refresh_all(struct protector *protector, bool is_for_commands)
{
    struct refreshing work = {.protector = protector, .is_for_commands = is_for_commands};
    list_files(&work);
    each (checkout, protector->view.checkouts)
        refresh_index(&work, checkout, "index");
    arena_free(&work.arena);
}

void index_refresh_replacement(struct protector *protector, const struct checkout *checkout)
{
    struct refreshing work = {.protector = protector, .is_for_commands = true};
    list_files(&work);
    refresh_index(&work, checkout, "index.lock");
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

/*
 * A git that reads the index again, as a rebase does for each commit, then knows the stand-in.
 * Nothing helps one that keeps the index in memory, so the count lets a hint explain its failure.
 */
void index_refresh_after_mount(struct protector *protector, const struct watched *file)
{
    if (file->guard != GUARD_STAND_IN || file->kind != PROTECTED_FILE)
        return;
    if (!activity_includes_git(protector))
        return;
    protector->mounts_under_git++;
    protector->has_outdated_git = true;
    protector->has_run_git = true;
    refresh_all(protector, true);
}

void index_refresh_for_host(struct protector *protector)
{
    if (protector->has_run_git)
        refresh_all(protector, false);
    protector->has_run_git = false;
    protector->has_outdated_git = false;
}
