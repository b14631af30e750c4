/* The steps in the workspace that staging and committing share, and the removal of what was staged.
 */
#include "caller/changes/writer_steps.h"
#include "caller/changes/layer.h"
#include "caller/changes/owner.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

static int try_step(void *context)
{
    struct write_step *step = context;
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

int writer_perform(const struct workspace_writer *writer, const struct change *change,
                   const char *path, int (*operation)(const struct write_step *step),
                   sbx_error **err)
{
    struct write_step step = {.writer = writer,
                              .change = change,
                              .operation = operation,
                              .root = writer->survey->lower,
                              .path = path};
    if (as_owner(try_step, &step) < 0)
        return fail_on(writer->survey, "apply the change to", change->path, err);
    return 0;
}

static int remove_staged(const struct write_step *step)
{
    return remove_tree(step->parent, step->name);
}

static int sweep_path(const struct survey *survey, const char *path)
{
    struct write_step step = {.operation = remove_staged, .root = survey->lower, .path = path};
    return as_owner(try_step, &step);
}

int writer_sweep(struct survey *survey, sbx_error **err)
{
    each (path, survey->leftovers)
        if (sweep_path(survey, *path) < 0)
            return fail_on(survey, "remove", *path, err);
    return 0;
}

bool writer_is_staged_alone(const struct workspace_writer *writer, size_t index)
{
    const char *staged = writer->staged[index];
    return staged && after(path_name(staged), writer->changes->staging_prefix);
}

int writer_unstage(struct workspace_writer *writer)
{
    int result = 0;
    if (!writer->staged)
        return 0;
    for (size_t i = 0; i < writer->survey->changes.count; i++) {
        if (!writer_is_staged_alone(writer, i))
            continue;
        if (sweep_path(writer->survey, writer->staged[i]) < 0)
            result = -1;
    }
    return result;
}

/* A folder keeps the setgid bit that it has, or has inherited. */
static int set_folder_mode(const struct write_step *step)
{
    struct stat status;
    cleanup_fd int folder = open_beneath(step->parent, step->name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return -1;
    if (fstat(folder, &status) < 0)
        return -1;
    return fchmod(folder, (step->change->after & 01777) | (status.st_mode & S_ISGID));
}

/* Inner folders come first, since a folder's mode may forbid reaching what is in it. */
int writer_set_folder_modes(const struct workspace_writer *writer, bool of_staged, sbx_error **err)
{
    for (size_t i = writer->survey->changes.count; i-- > 0;) {
        const struct change *change = &writer->survey->changes.items[i];
        bool is_staged = writer->staged[i] != NULL;
        if (!S_ISDIR(change->after) || is_staged != of_staged)
            continue;
        const char *path = text_or(writer->staged[i], change->path);
        if (writer_perform(writer, change, path, set_folder_mode, err) < 0)
            return -1;
    }
    return 0;
}

int writer_flush_workspace(const struct workspace_writer *writer, sbx_error **err)
{
    cleanup_fd int top = openat(writer->survey->lower, ".", O_RDONLY | O_CLOEXEC);
    if (top < 0 || syncfs(top) < 0)
        return fail_errno(err, "cannot flush the workspace");
    return 0;
}

static bool same_time(const struct timespec *a, const struct timespec *b)
{
    return a->tv_sec == b->tv_sec && a->tv_nsec == b->tv_nsec;
}

static bool is_as_surveyed(const struct change *change, const struct stat *now)
{
    const struct host_version *then = &change->host;
    if (!change->before)
        return !now->st_mode;
    if (now->st_ino != then->inode || now->st_mode != change->before)
        return false;
    if (S_ISDIR(now->st_mode))
        return true;
    if (now->st_size != then->size || !same_time(&now->st_mtim, &then->modified))
        return false;
    /* Removing one name of a file changes the ctime of the others. */
    return then->has_other_names || same_time(&now->st_ctim, &then->changed);
}

int writer_check_host(const struct workspace_writer *writer, const struct change *change,
                      sbx_error **err)
{
    struct survey *survey = writer->survey;
    struct stat now;
    bool is_irreplaceable = change->is_history || change->contents;
    if (writer->force && !is_irreplaceable)
        return 0;
    if (layer_look(survey->lower, change->path, &now) < 0)
        return fail_on(survey, "look at", change->path, err);
    if (is_as_surveyed(change, &now))
        return 0;
    return fail(err, EEXIST, "conflict: %s changed on the host just now",
                quote_word(&survey->arena, change->path));
}
