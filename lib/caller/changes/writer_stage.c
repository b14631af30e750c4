/* Writes each new version beside its place in the workspace, under a temporary name. */
#include "caller/changes/file_times.h"
#include "caller/changes/layer.h"
#include "caller/changes/writer_steps.h"
#include "common/base/file.h"
#include "common/base/path.h"

/* Root gives a new version to the owner of the old one, or else to the owner of the workspace. */
static int give_to_owner(const struct write_step *step)
{
    const struct change *change = step->change;
    struct stat owner = step->writer->owner;
    if (geteuid() != 0)
        return 0;
    if (change->before) {
        int result = fstatat(step->parent, path_name(change->path), &owner, AT_SYMLINK_NOFOLLOW);
        if (result < 0 && errno != ENOENT)
            return -1;
    }
    return fchownat(step->parent, step->name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW);
}

static int create_link(const struct write_step *step)
{
    cleanup_buf struct buf text = {0};
    const struct change *change = step->change;
    if (layer_read(step->writer->survey->upper, change->path, change->after, &text, PATH_MAX) < 0)
        return -1;
    return symlinkat(buf_text(&text), step->parent, step->name);
}

static int create_file(const struct write_step *step)
{
    struct stat status;
    cleanup_fd int from = layer_open(step->writer->survey->upper, step->change->path);
    if (from < 0)
        return -1;
    if (fstat(from, &status) < 0)
        return -1;
    cleanup_fd int to =
        openat(step->parent, step->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -1;
    if (fd_copy_sparse(from, to) < 0)
        return -1;
    if (fchmod(to, step->change->after & 01777) < 0)
        return -1;
    if (futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return -1;
    /* A network file system may report a failed write only now. */
    return close(fd_take(&to));
}

/* A new ref gets the permissions of its folder, as in a repository that a group shares. */
static int create_from_contents(const struct write_step *step)
{
    const char *contents = step->change->contents;
    struct stat folder;
    if (fstat(step->parent, &folder) < 0)
        return -1;
    cleanup_fd int to =
        openat(step->parent, step->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -1;
    if (fd_write_all(to, contents, strlen(contents)) < 0)
        return -1;
    mode_t mode = folder.st_mode & 0666;
    if (step->change->is_merged)
        mode = step->change->after & 01777;
    else if (step->change->before)
        mode = step->change->before & 0666;
    if (fchmod(to, mode) < 0)
        return -1;
    return close(fd_take(&to));
}

static int create(const struct write_step *step)
{
    int result;
    if (S_ISDIR(step->change->after))
        result = mkdirat(step->parent, step->name, 0700);
    else if (S_ISLNK(step->change->after))
        result = create_link(step);
    else if (step->change->contents)
        result = create_from_contents(step);
    else
        result = create_file(step);
    if (result < 0)
        return -1;
    return give_to_owner(step);
}

static int choose_staging_paths(struct workspace_writer *writer)
{
    struct survey *survey = writer->survey;
    struct arena *arena = &survey->arena;
    const char *new_folder = NULL;    /* The last new folder that is staged alone. */
    const char *staged_folder = NULL; /* Where that folder is staged. */
    const char **staged = arena_alloc(arena, survey->changes.count * sizeof *staged);
    for (size_t i = 0; !arena->failed && i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        if (!change->after || S_ISDIR(change->before))
            continue;
        if (new_folder && path_within(change->path, new_folder)) {
            staged[i] = path_join(arena, staged_folder, path_within(change->path, new_folder));
            continue;
        }
        const char *name = arena_printf(arena, "%s%zu", writer->changes->staging_prefix, i);
        staged[i] = path_join(arena, path_parent(arena, change->path), name);
        if (S_ISDIR(change->after)) {
            new_folder = change->path;
            staged_folder = staged[i];
        }
    }
    if (arena->failed)
        return -1;
    writer->staged = staged;
    return 0;
}

/* After a power cut, the rest is applied from the changes folder. So that folder is flushed too. */
static int flush_both(const struct workspace_writer *writer, sbx_error **err)
{
    struct stat folder;
    if (fstat(writer->changes->lock, &folder) < 0)
        return fail_errno(err, "cannot look at %s", writer->changes->name);
    if (folder.st_dev != writer->owner.st_dev && syncfs(writer->changes->lock) < 0)
        return fail_errno(err, "cannot flush %s", writer->changes->name);
    return writer_flush_workspace(writer, err);
}

static int set_time(const struct write_step *step)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, step->change->modified};
    return utimensat(step->parent, step->name, times, AT_SYMLINK_NOFOLLOW);
}

static int renew_times(struct workspace_writer *writer, sbx_error **err)
{
    file_times times = {0};
    if (file_times_select(writer->survey, writer->changes, &times) < 0)
        return fail_errno(err, "cannot choose the files' times");
    file_times_renew(&times);
    writer->has_moved_times = times.count > 0;
    each (file, times) {
        struct change *change = &writer->survey->changes.items[file->index];
        change->modified = file->modified;
        if (writer_perform(writer, change, writer->staged[file->index], set_time, err) < 0)
            return -1;
    }
    return 0;
}

static int create_all(const struct workspace_writer *writer, sbx_error **err)
{
    const struct survey *survey = writer->survey;
    for (size_t i = 0; i < survey->changes.count; i++) {
        if (!writer->staged[i])
            continue;
        if (writer_perform(writer, &survey->changes.items[i], writer->staged[i], create, err) < 0)
            return -1;
    }
    return 0;
}

/* A conflict that is found here still leaves the workspace as it was. */
static int check_all(const struct workspace_writer *writer, sbx_error **err)
{
    const struct survey *survey = writer->survey;
    for (size_t i = 0; i < survey->changes.count; i++) {
        bool moves_with_folder = writer->staged[i] && !writer_is_staged_alone(writer, i);
        if (moves_with_folder || survey_follows_removal(survey, i))
            continue;
        if (writer_check_host(writer, &survey->changes.items[i], err) < 0)
            return -1;
    }
    return 0;
}

int writer_stage(struct workspace_writer *writer, sbx_error **err)
{
    if (fstat(writer->survey->lower, &writer->owner) < 0)
        return fail_errno(err, "cannot look at the workspace");
    if (choose_staging_paths(writer) < 0)
        return fail_memory(err);
    if (create_all(writer, err) < 0)
        return -1;
    if (writer_set_folder_modes(writer, true, err) < 0)
        return -1;
    if (flush_both(writer, err) < 0)
        return -1;
    /* The times are set this late because the host may have built while files were copied. */
    if (renew_times(writer, err) < 0)
        return -1;
    return check_all(writer, err);
}
