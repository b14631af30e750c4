/* Opens the file of a record, and guards against what a command may have left at its path. */
#include "caller/report/record_file.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#define OPEN_FLAGS (O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)

static int fail_to_write(const struct record_file *file, sbx_error **err)
{
    return fail_errno(err, "cannot write %s", file->path);
}

static int fail_because(const struct record_file *file, int code, const char *why, sbx_error **err)
{
    return fail(err, code, "cannot write %s: %s", file->path, why);
}

static strings shared_folders(struct arena *arena, const struct settings *settings)
{
    strings folders = {0};
    if (settings->workspace)
        strings_add(arena, &folders, path_real_so_far(arena, settings->workspace));
    if (settings->home)
        strings_add(arena, &folders, path_real_so_far(arena, settings->home));
    each (volume, settings->volumes)
        strings_add(arena, &folders, path_real_so_far(arena, volume->source));
    return folders;
}

/*
 * Returns NULL unless `path` enters a folder that commands are given. Then it returns the path with
 * its links resolved up to that folder. Links past that point may be a command's.
 */
static const char *find_exposed(struct arena *arena, const struct settings *settings,
                                const char *path)
{
    strings folders = shared_folders(arena, settings);
    if (!folders.count)
        return NULL;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *start = "/";
        if (slash > path)
            start = arena_slice(arena, path, (size_t)(slash - path));
        const char *reached = path_real(arena, start);
        if (!reached)
            continue;
        each (folder, folders)
            if (path_within(reached, *folder) && !equal(*folder, "/"))
                return path_join(arena, reached, slash);
    }
    return NULL;
}

/* An earlier command may have left a link or a FIFO here, or made a hard link to the file. */
static int open_exposed(const struct record_file *file, sbx_error **err)
{
    struct open_how how = {.flags = OPEN_FLAGS, .mode = 0600, .resolve = RESOLVE_NO_SYMLINKS};
    cleanup_fd int fd = (int)syscall(SYS_openat2, AT_FDCWD, file->exposed, &how, sizeof how);
    const char *unfit = "where commands can write, it must be a regular file with one name";
    if (fd < 0) {
        if (errno == EWOULDBLOCK)
            return fail_because(file, EBUSY, "another process holds a lease on it", err);
        if (errno == ENXIO)
            return fail_because(file, EINVAL, unfit, err);
        return fail_to_write(file, err);
    }
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_write(file, err);
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
        return fail_because(file, EINVAL, unfit, err);
    return fd_take(&fd);
}

/* A FIFO's reader may be a moment late, and so may a file server in giving up its lease. */
static int open_unexposed(const struct record_file *file, sbx_error **err)
{
    mode_t mode = file->kind == RECORD_LOG ? 0600 : 0666;
    uint64_t deadline = clock_now() + RECORD_WAIT_SECONDS * SECOND;
    for (;;) {
        int fd = open(file->path, OPEN_FLAGS, mode);
        if (fd >= 0)
            return fd;
        bool may_change = errno == ENXIO || errno == EWOULDBLOCK;
        if (!may_change)
            return fail_to_write(file, err);
        if (clock_now() >= deadline)
            return fail_because(file, ETIMEDOUT, "nobody reads it, or somebody holds a lease on it",
                                err);
        clock_sleep(RECORD_RETRY_MILLISECONDS * MILLISECOND);
    }
}

static int open_by_name(struct record_file *file, sbx_error **err)
{
    cleanup_fd int fd = -1;
    if (file->exposed)
        fd = open_exposed(file, err);
    else
        fd = open_unexposed(file, err);
    if (fd < 0)
        return -1;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_write(file, err);
    if (!S_ISREG(status.st_mode))
        file->kind = RECORD_STREAM;
    bool has_older_report = file->kind == RECORD_LATEST && status.st_size > 0;
    if (has_older_report && ftruncate(fd, 0) < 0)
        return fail_to_write(file, err);
    fd_close(&file->fd);
    file->fd = fd_take(&fd);
    file->least_size = status.st_size;
    return 0;
}

/* Opening one of our own streams again would empty the file behind it. */
static int use_own_stream(struct record_file *file, int stream, sbx_error **err)
{
    file->kind = RECORD_STREAM;
    file->fd = fd_duplicate(stream);
    if (file->fd < 0)
        return fail_to_write(file, err);
    return 0;
}

int record_file_open(struct record_file *file, const struct settings *settings, const char *path,
                     enum record_kind kind, sbx_error **err)
{
    *file = (struct record_file){.fd = -1, .kind = kind, .path = path};
    if (equal(path, "/dev/stdout"))
        return use_own_stream(file, STDOUT_FILENO, err);
    if (equal(path, "/dev/stderr"))
        return use_own_stream(file, STDERR_FILENO, err);

    cleanup_arena struct arena arena = {0};
    const char *exposed = find_exposed(&arena, settings, path);
    if (arena.failed)
        return fail_memory(err);
    if (exposed) {
        file->exposed = strdup(exposed);
        if (!file->exposed)
            return fail_memory(err);
    }
    return open_by_name(file, err);
}

int record_file_check(struct record_file *file, bool *tampered, sbx_error **err)
{
    *tampered = false;
    if (!file->exposed)
        return 0;
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return fail_to_write(file, err);
    cleanup_fd int named = open_resolved(AT_FDCWD, file->exposed, O_PATH, RESOLVE_NO_SYMLINKS);
    bool replaced = !fd_same_file(named, file->fd);
    bool shortened = file->kind == RECORD_LOG && status.st_size < file->least_size;
    *tampered = replaced || shortened;
    file->least_size = status.st_size;
    if (replaced)
        return open_by_name(file, err);
    return 0;
}

void record_file_close(struct record_file *file)
{
    fd_close(&file->fd);
    free(file->exposed);
    file->exposed = NULL;
}
