/*
 * Opens a record and writes whole lines to it. A file is never locked, because a command that can
 * read it could hold the lock. The kernel keeps each write to a file opened with O_APPEND whole.
 */
#include "caller/report/record_file.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/watch.h"

#include <linux/openat2.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { PATIENCE_SECONDS = 5, REWRITES_MAX = 16 };

#define PATIENCE (PATIENCE_SECONDS * SECOND)
#define RETRY_PAUSE (5 * MILLISECOND)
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

/* If `path` enters a folder that commands are given, returns it with the links up to there
 * resolved. */
static const char *find_exposed(struct arena *arena, const struct settings *settings,
                                const char *path)
{
    strings folders = shared_folders(arena, settings);
    if (!folders.count)
        return NULL;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *start = slash == path ? "/" : arena_slice(arena, path, (size_t)(slash - path));
        const char *reached = path_real(arena, start);
        if (!reached)
            continue;
        each (folder, folders)
            if (path_within(reached, *folder) && !equal(*folder, "/"))
                return path_join(arena, reached, slash);
    }
    return NULL;
}

/* An earlier command may have left a link or a FIFO here, or made itself a second name for the
 * file. */
static int open_exposed(const struct record_file *file, sbx_error **err)
{
    struct open_how how = {.flags = OPEN_FLAGS, .mode = 0600, .resolve = RESOLVE_NO_SYMLINKS};
    cleanup_fd int fd = (int)syscall(SYS_openat2, AT_FDCWD, file->exposed, &how, sizeof how);
    const char *unfit = "where commands can write, it must be a regular file with one name";
    if (fd < 0 && errno == EWOULDBLOCK)
        return fail_because(file, EBUSY, "another process holds a lease on it", err);
    if (fd < 0 && errno == ENXIO)
        return fail_because(file, EINVAL, unfit, err);
    if (fd < 0)
        return fail_to_write(file, err);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_write(file, err);
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
        return fail_because(file, EINVAL, unfit, err);
    return fd_take(&fd);
}

/* A FIFO's reader may be a moment late, and so may a file server in giving up its lease. */
static int open_private(const struct record_file *file, sbx_error **err)
{
    mode_t mode = file->kind == RECORD_LOG ? 0600 : 0666;
    uint64_t deadline = clock_now() + PATIENCE;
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
        clock_sleep(RETRY_PAUSE);
    }
}

static int open_by_name(struct record_file *file, sbx_error **err)
{
    cleanup_fd int fd = file->exposed ? open_exposed(file, err) : open_private(file, err);
    if (fd < 0)
        return -1;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_write(file, err);
    if (!S_ISREG(status.st_mode))
        file->kind = RECORD_STREAM;
    if (file->kind == RECORD_LATEST && status.st_size > 0 && ftruncate(fd, 0) < 0)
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
    return file->fd < 0 ? fail_to_write(file, err) : 0;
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
    return replaced ? open_by_name(file, err) : 0;
}

/* The kernel would write as much of a line as fits, so find out first whether all of it does. */
static int make_room(int fd, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return 0;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)status.st_size + size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, status.st_size, (off_t)size) == 0)
        return 0;
    /* Not every file system can reserve space. */
    return errno == ENOSPC || errno == EDQUOT ? -1 : 0;
}

/* Another process may have appended since, so the fragment becomes blanks, which JSON ignores. */
static int blank_fragment(int fd, size_t size)
{
    off_t end = lseek(fd, 0, SEEK_CUR);
    cleanup_free char *blanks = malloc(size);
    if (end < 0 || !blanks)
        return -1;
    memset(blanks, ' ', size);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return -1;
    ssize_t wrote = pwrite(fd, blanks, size, end - (off_t)size);
    if (fcntl(fd, F_SETFL, O_NONBLOCK | O_APPEND) < 0)
        return -1;
    return wrote == (ssize_t)size ? 0 : -1;
}

/* A network file system tells of a full disk only when a descriptor is closed. */
static int flush(int fd)
{
    int copy = fd_duplicate(fd);
    return copy < 0 ? 0 : close(copy);
}

static int write_log(struct record_file *file, const struct buf *line)
{
    if (make_room(file->fd, line->length) < 0)
        return -1;
    if (file->torn && fd_write_all(file->fd, "\n", 1) < 0)
        return -1;
    file->torn = false;
    ssize_t wrote = TEMP_FAILURE_RETRY(write(file->fd, line->data, line->length));
    if (wrote < 0)
        return -1;
    if ((size_t)wrote < line->length) {
        file->torn = blank_fragment(file->fd, (size_t)wrote) < 0;
        errno = ENOSPC;
        return -1;
    }
    file->least_size = lseek(file->fd, 0, SEEK_CUR);
    return flush(file->fd);
}

/*
 * The file is rewritten in place: a rename would lift the mount that keeps it read-only in a
 * session, and pass by a caller that holds it open. If another run's line got in first, we start
 * again.
 */
static int write_latest(const struct record_file *file, const struct buf *line)
{
    for (int attempt = 0; attempt < REWRITES_MAX; attempt++) {
        /* On ext4, truncating even an empty file makes its close start a write to the disk. */
        bool is_empty = lseek(file->fd, 0, SEEK_END) == 0;
        if (!is_empty && ftruncate(file->fd, 0) < 0)
            return -1;
        if (fd_write_all(file->fd, line->data, line->length) < 0)
            return -1;
        if (lseek(file->fd, 0, SEEK_CUR) == (off_t)line->length)
            return flush(file->fd);
    }
    errno = EBUSY;
    return -1;
}

/* Sets *done to the number of bytes that the reader got. */
static int feed_stream(int fd, const char *data, size_t size, uint64_t patience, size_t *done)
{
    uint64_t deadline = clock_now() + patience;
    *done = 0;
    while (*done < size) {
        ssize_t wrote = fd_write_some(fd, data + *done, size - *done);
        uint64_t now = clock_now();
        if (wrote > 0) {
            *done += (size_t)wrote;
            deadline = now + PATIENCE;
        } else if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
            return -1;
        } else if (now >= deadline) {
            errno = ETIMEDOUT;
            return -1;
        } else {
            (void)fd_ready(fd, POLLOUT, deadline - now);
        }
    }
    return 0;
}

/* A pipe keeps only short writes whole, so its writers take turns, as far as they can in time. */
static bool lock_pipe(int fd, uint64_t patience)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode))
        return false;
    uint64_t deadline = clock_now() + patience;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now() >= deadline)
            return false;
        clock_sleep(RETRY_PAUSE);
    }
    return true;
}

static int send_line(struct record_file *file, const struct buf *line, uint64_t patience)
{
    size_t done = 0;
    if (file->torn && feed_stream(file->fd, "\n", 1, patience, &done) < 0)
        return -1;
    int result = feed_stream(file->fd, line->data, line->length, patience, &done);
    file->torn = result < 0 && done > 0;
    return result;
}

static int write_stream(struct record_file *file, const struct buf *line)
{
    if (make_room(file->fd, line->length) < 0)
        return -1;
    /* The runs that queue behind a stuck reader do not each wait for it again. */
    uint64_t patience = file->stuck ? 0 : PATIENCE;
    bool locked = lock_pipe(file->fd, patience);
    int result = send_line(file, line, patience);
    int code = errno;
    if (locked)
        (void)flock(file->fd, LOCK_UN);
    file->stuck = result < 0 && code == ETIMEDOUT;
    errno = code;
    return result;
}

static int write_by_kind(struct record_file *file, const struct buf *line)
{
    if (file->kind == RECORD_LOG)
        return write_log(file, line);
    if (file->kind == RECORD_LATEST)
        return write_latest(file, line);
    return write_stream(file, line);
}

/* A library must neither die of SIGPIPE or SIGXFSZ nor set a handler, so it takes back its own. */
static int write_without_signals(struct record_file *file, const struct buf *line)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    int result = write_by_kind(file, line);
    int code = errno;
    if (result < 0 && (code == EPIPE || code == EFBIG)) {
        sigdelset(&raised, code == EPIPE ? SIGXFSZ : SIGPIPE);
        (void)sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return result;
}

int record_file_reserve(struct record_file *file, size_t size, sbx_error **err)
{
    return make_room(file->fd, size) < 0 ? fail_to_write(file, err) : 0;
}

int record_file_write(struct record_file *file, const struct buf *line, sbx_error **err)
{
    if (write_without_signals(file, line) == 0)
        return 0;
    if (file->stuck)
        return fail(err, ETIMEDOUT, "cannot write %s: its reader has taken nothing for %d s",
                    file->path, PATIENCE_SECONDS);
    fail_to_write(file, err);
    record_file_clear(file);
    return -1;
}

void record_file_clear(const struct record_file *file)
{
    if (file->kind == RECORD_LATEST)
        (void)!ftruncate(file->fd, 0);
}

void record_file_close(struct record_file *file)
{
    fd_close(&file->fd);
    free(file->exposed);
    file->exposed = NULL;
}
