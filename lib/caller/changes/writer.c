/* Stages and commits changes in the workspace. */
#include "caller/changes/writer.h"

#include "caller/changes/file_times.h"
#include "caller/changes/layer.h"
#include "caller/changes/owner.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* One operation on one name in the workspace. */
struct step {
    const struct writer *writer;
    const struct change *change;
    int (*operation)(const struct step *step);
    int root;
    const char *path;
    int parent; /* These two are `path`, resolved. */
    const char *name;
};

static int try_step(void *context)
{
    struct step *step = context;
    cleanup_fd int parent = open_parent(step->root, step->path, &step->name);
    if (parent < 0)
        return -1;
    step->parent = parent;
    return step->operation(step);
}

static int fail_on(struct survey *survey, const char *verb, const char *path, sbx_error **err)
{
    int code = errno;
    const char *name = quote_word(&survey->arena, path);
    errno = code;
    return fail_errno(err, "cannot %s %s", verb, name);
}

static int perform(const struct writer *writer, const struct change *change, const char *path,
                   int (*operation)(const struct step *step), sbx_error **err)
{
    struct step step = {.writer = writer,
                        .change = change,
                        .operation = operation,
                        .root = writer->survey->lower,
                        .path = path};
    if (as_owner(try_step, &step) < 0)
        return fail_on(writer->survey, "apply the change to", change->path, err);
    return 0;
}

static int remove_staged(const struct step *step)
{
    return remove_tree(step->parent, step->name);
}

static int sweep_path(const struct survey *survey, const char *path)
{
    struct step step = {.operation = remove_staged, .root = survey->lower, .path = path};
    return as_owner(try_step, &step);
}

int writer_sweep(struct survey *survey, sbx_error **err)
{
    each (path, survey->leftovers)
        if (sweep_path(survey, *path) < 0)
            return fail_on(survey, "remove", *path, err);
    return 0;
}

/* The contents of a new folder are staged inside it under their own names, and move with it. */
static bool is_staged_alone(const struct writer *writer, size_t index)
{
    const char *staged = writer->staged[index];
    return staged && after(path_name(staged), writer->changes->staging_prefix);
}

int writer_unstage(struct writer *writer)
{
    int result = 0;
    for (size_t i = 0; writer->staged && i < writer->survey->changes.count; i++)
        if (is_staged_alone(writer, i) && sweep_path(writer->survey, writer->staged[i]) < 0)
            result = -1;
    return result;
}

static int give_to_owner(const struct step *step)
{
    const struct change *change = step->change;
    struct stat owner = step->writer->owner;
    if (geteuid() != 0)
        return 0;
    if (change->before &&
        fstatat(step->parent, path_name(change->path), &owner, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != ENOENT)
        return -1;
    return fchownat(step->parent, step->name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW);
}

static int create_link(const struct step *step)
{
    cleanup_buf struct buf text = {0};
    const struct change *change = step->change;
    if (layer_read(step->writer->survey->upper, change->path, change->after, &text, PATH_MAX) < 0)
        return -1;
    return symlinkat(buf_text(&text), step->parent, step->name);
}

static int create_file(const struct step *step)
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

static int create(const struct step *step)
{
    int result;
    if (S_ISDIR(step->change->after))
        result = mkdirat(step->parent, step->name, 0700);
    else if (S_ISLNK(step->change->after))
        result = create_link(step);
    else
        result = create_file(step);
    return result < 0 ? -1 : give_to_owner(step);
}

/* It keeps the setgid bit that it has, or has inherited. */
static int set_folder_mode(const struct step *step)
{
    struct stat status;
    cleanup_fd int folder = open_beneath(step->parent, step->name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return -1;
    if (fstat(folder, &status) < 0)
        return -1;
    return fchmod(folder, (step->change->after & 01777) | (status.st_mode & S_ISGID));
}

/* From the inside out, since a folder's mode may forbid reaching what is in it. */
static int set_folder_modes(const struct writer *writer, bool of_staged, sbx_error **err)
{
    for (size_t i = writer->survey->changes.count; i-- > 0;) {
        const struct change *change = &writer->survey->changes.items[i];
        bool is_staged = writer->staged[i] != NULL;
        if (!S_ISDIR(change->after) || is_staged != of_staged)
            continue;
        const char *path = is_staged ? writer->staged[i] : change->path;
        if (perform(writer, change, path, set_folder_mode, err) < 0)
            return -1;
    }
    return 0;
}

static int choose_staging_paths(struct writer *writer)
{
    struct survey *survey = writer->survey;
    struct arena *arena = &survey->arena;
    const char *new_folder = NULL, *staged_folder = NULL;
    writer->staged = arena_alloc(arena, survey->changes.count * sizeof *writer->staged);
    for (size_t i = 0; !arena->failed && i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        if (!change->after || S_ISDIR(change->before))
            continue;
        const char *rest = new_folder ? path_within(change->path, new_folder) : NULL;
        if (rest) {
            writer->staged[i] = path_join(arena, staged_folder, rest);
            continue;
        }
        const char *name = arena_printf(arena, "%s%zu", writer->changes->staging_prefix, i);
        writer->staged[i] = path_join(arena, path_parent(arena, change->path), name);
        if (S_ISDIR(change->after)) {
            new_folder = change->path;
            staged_folder = writer->staged[i];
        }
    }
    if (arena->failed)
        writer->staged = NULL;
    return arena->failed ? -1 : 0;
}

static int flush_workspace(const struct writer *writer, sbx_error **err)
{
    cleanup_fd int top = openat(writer->survey->lower, ".", O_RDONLY | O_CLOEXEC);
    if (top < 0 || syncfs(top) < 0)
        return fail_errno(err, "cannot flush the workspace");
    return 0;
}

/* After a power cut the rest is applied from the changes folder, so that must be on the disk too.
 */
static int flush_both(const struct writer *writer, sbx_error **err)
{
    struct stat folder;
    if (fstat(writer->changes->lock, &folder) < 0)
        return fail_errno(err, "cannot look at %s", writer->changes->name);
    if (folder.st_dev != writer->owner.st_dev && syncfs(writer->changes->lock) < 0)
        return fail_errno(err, "cannot flush %s", writer->changes->name);
    return flush_workspace(writer, err);
}

static bool same_time(const struct timespec *a, const struct timespec *b)
{
    return a->tv_sec == b->tv_sec && a->tv_nsec == b->tv_nsec;
}

static bool is_as_surveyed(const struct change *change, const struct stat *now)
{
    const struct host_version *then = &change->host;
    if (now->st_ino != then->inode || now->st_mode != change->before)
        return false;
    if (S_ISDIR(now->st_mode))
        return true;
    if (now->st_size != then->size || !same_time(&now->st_mtim, &then->modified))
        return false;
    /* Removing one name of a file changes the ctime of the others. */
    return then->has_other_names || same_time(&now->st_ctim, &then->changed);
}

/* The host may have gone on working while a question waited, or while files were copied. */
static int check_host(const struct writer *writer, const struct change *change, sbx_error **err)
{
    struct survey *survey = writer->survey;
    struct stat now;
    if (writer->force)
        return 0;
    if (layer_look(survey->lower, change->path, &now) < 0)
        return fail_on(survey, "look at", change->path, err);
    if (change->before ? is_as_surveyed(change, &now) : !now.st_mode)
        return 0;
    return fail(err, EEXIST, "conflict: %s changed on the host just now",
                quote_word(&survey->arena, change->path));
}

static int set_time(const struct step *step)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, step->change->modified};
    return utimensat(step->parent, step->name, times, AT_SYMLINK_NOFOLLOW);
}

static int renew_times(const struct writer *writer, sbx_error **err)
{
    file_times times = {0};
    if (file_times_select(writer->survey, writer->changes, &times) < 0)
        return fail_errno(err, "cannot choose the files' times");
    file_times_renew(&times);
    each (file, times) {
        struct change *change = &writer->survey->changes.items[file->change];
        change->modified = file->modified;
        if (perform(writer, change, writer->staged[file->change], set_time, err) < 0)
            return -1;
    }
    return 0;
}

int writer_stage(struct writer *writer, sbx_error **err)
{
    const struct survey *survey = writer->survey;
    if (fstat(survey->lower, &writer->owner) < 0)
        return fail_errno(err, "cannot look at the workspace");
    if (choose_staging_paths(writer) < 0)
        return fail_memory(err);
    for (size_t i = 0; i < survey->changes.count; i++)
        if (writer->staged[i] &&
            perform(writer, &survey->changes.items[i], writer->staged[i], create, err) < 0)
            return -1;
    if (set_folder_modes(writer, true, err) < 0)
        return -1;
    if (flush_both(writer, err) < 0)
        return -1;
    /* Only now, as the host may have gone on building while files were copied. */
    if (renew_times(writer, err) < 0)
        return -1;
    for (size_t i = 0; i < survey->changes.count; i++) {
        bool moves_with_folder = writer->staged[i] && !is_staged_alone(writer, i);
        if (moves_with_folder || survey_follows_removal(survey, i))
            continue;
        if (check_host(writer, &survey->changes.items[i], err) < 0)
            return -1;
    }
    return 0;
}

static int replace(const struct step *step)
{
    return renameat(step->parent, step->name, step->parent, path_name(step->change->path));
}

static int add(const struct step *step)
{
    const char *name = path_name(step->change->path);
    if (step->writer->force)
        return replace(step);
    if (renameat2(step->parent, step->name, step->parent, name, RENAME_NOREPLACE) == 0)
        return 0;
    /* Not every file system has that flag. */
    return errno == EINVAL ? replace(step) : -1;
}

static int remove_entry(const struct step *step)
{
    return unlinkat(step->parent, step->name, S_ISDIR(step->change->before) ? AT_REMOVEDIR : 0);
}

/* What is new comes first, so that a file that was moved always has one of its two names. */
enum phase { PHASE_ADD, PHASE_REPLACE, PHASE_RETYPE, PHASE_REMOVE, PHASE_NONE };

static enum phase phase_of(const struct writer *writer, size_t index)
{
    const struct change *change = &writer->survey->changes.items[index];
    if (!change->after)
        return change->makes_room ? PHASE_RETYPE : PHASE_REMOVE;
    if (!is_staged_alone(writer, index))
        return PHASE_NONE;
    if (survey_follows_removal(writer->survey, index))
        return PHASE_RETYPE;
    return change->before ? PHASE_REPLACE : PHASE_ADD;
}

/* One rename turns a file into a link, or back. Only a folder needs its place cleared first. */
static bool is_renamed_over(const struct survey *survey, size_t removal)
{
    const struct change *changes = survey->changes.items;
    if (removal + 1 == survey->changes.count || !survey_follows_removal(survey, removal + 1))
        return false;
    return !S_ISDIR(changes[removal].before) && !S_ISDIR(changes[removal + 1].after);
}

static int commit_one(const struct writer *writer, size_t index, sbx_error **err)
{
    const struct change *change = &writer->survey->changes.items[index];
    const char *staged = writer->staged[index];
    if (index > 0 && is_renamed_over(writer->survey, index - 1))
        return perform(writer, change, staged, replace, err);
    if (check_host(writer, change, err) < 0)
        return -1;
    if (change->after)
        return perform(writer, change, staged, change->before ? replace : add, err);
    if (is_renamed_over(writer->survey, index))
        return 0;
    return perform(writer, change, change->path, remove_entry, err);
}

int writer_commit(struct writer *writer, sbx_error **err)
{
    for (enum phase phase = PHASE_ADD; phase < PHASE_NONE; phase++)
        for (size_t i = 0; i < writer->survey->changes.count; i++)
            if (phase_of(writer, i) == phase && commit_one(writer, i, err) < 0)
                return -1;
    if (set_folder_modes(writer, false, err) < 0)
        return -1;
    return flush_workspace(writer, err);
}
