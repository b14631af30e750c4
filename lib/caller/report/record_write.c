/*
 * Writes whole lines to a record's file. A regular file is never locked, because a command that can
 * read it could hold the lock. The kernel keeps each write to a file opened with O_APPEND whole.
 */
#include "caller/report/record_write.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/watch.h"

#include <signal.h>
#include <sys/file.h>

enum { REWRITES_MAX = 16 };

/* The kernel would write as much of a line as fits, so find out first whether all of it does. */
static int make_room(int fd, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return 0;
    if (file_size_allowed((uint64_t)status.st_size + size) < 0)
        return -1;
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, status.st_size, (off_t)size) == 0)
        return 0;
    if (errno == ENOSPC || errno == EDQUOT)
        return -1;
    /* Not every file system can reserve space. */
    return 0;
}

/* Another process may have appended since, so the fragment becomes blanks, which JSON ignores. */
static int blank_fragment(int fd, size_t size)
{
    off_t end = lseek(fd, 0, SEEK_CUR);
    if (end < 0)
        return -1;
    cleanup_free char *blanks = malloc(size);
    if (!blanks)
        return -1;
    memset(blanks, ' ', size);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return -1;
    ssize_t wrote = pwrite(fd, blanks, size, end - (off_t)size);
    if (fcntl(fd, F_SETFL, O_NONBLOCK | O_APPEND) < 0)
        return -1;
    if (wrote != (ssize_t)size)
        return -1;
    return 0;
}

/* A network file system tells of a full disk only when a descriptor is closed. */
static int flush(int fd)
{
    int copy = fd_duplicate(fd);
    if (copy < 0)
        return 0;
    return close(copy);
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
        return fail_with(ENOSPC);
    }
    file->least_size = lseek(file->fd, 0, SEEK_CUR);
    return flush(file->fd);
}

/*
 * The file is rewritten in place: a rename would lift the mount that keeps it read-only in a
 * session, and a caller that holds the file open would not see the new one. If another run's line
 * got in first, the write is repeated.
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
    return fail_with(EBUSY);
}

/* Sets *done to the number of bytes that the reader got. */
static int feed_stream(int fd, const char *data, size_t size, uint64_t timeout, size_t *done)
{
    uint64_t deadline = clock_now() + timeout;
    *done = 0;
    while (*done < size) {
        ssize_t wrote = fd_write_some(fd, data + *done, size - *done);
        uint64_t now = clock_now();
        if (wrote > 0) {
            *done += (size_t)wrote;
            deadline = now + RECORD_WAIT_SECONDS * SECOND;
            continue;
        }
        bool may_retry = fd_error_is_temporary(errno);
        if (wrote < 0 && !may_retry)
            return -1;
        if (now >= deadline)
            return fail_with(ETIMEDOUT);
        (void)fd_ready(fd, POLLOUT, deadline - now);
    }
    return 0;
}

/* A pipe keeps only short writes whole, so its writers take turns, as far as they can in time. */
static bool lock_pipe(int fd, uint64_t timeout)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    if (!S_ISFIFO(status.st_mode))
        return false;
    uint64_t deadline = clock_now() + timeout;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now() >= deadline)
            return false;
        clock_sleep(RECORD_RETRY_MILLISECONDS * MILLISECOND);
    }
    return true;
}

static int send_line(struct record_file *file, const struct buf *line, uint64_t timeout)
{
    size_t done = 0;
    if (file->torn && feed_stream(file->fd, "\n", 1, timeout, &done) < 0)
        return -1;
    int result = feed_stream(file->fd, line->data, line->length, timeout, &done);
    file->torn = result < 0 && done > 0;
    return result;
}

static int write_stream(struct record_file *file, const struct buf *line)
{
    if (make_room(file->fd, line->length) < 0)
        return -1;
    /* The runs that queue behind a stuck reader do not each wait for it again. */
    uint64_t timeout = RECORD_WAIT_SECONDS * SECOND;
    if (file->stuck)
        timeout = 0;
    bool locked = lock_pipe(file->fd, timeout);
    int result = send_line(file, line, timeout);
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

static void discard_pending(int signal_number)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal_number);
    (void)sigtimedwait(&wanted, NULL, &(struct timespec){0});
}

/*
 * A library must not let its program die of SIGPIPE or SIGXFSZ, and must not set a handler. So both
 * signals are blocked during the write, and one that the write has raised is discarded.
 */
static int write_without_signals(struct record_file *file, const struct buf *line)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    int result = write_by_kind(file, line);
    int code = errno;
    if (result < 0 && code == EPIPE)
        discard_pending(SIGPIPE);
    if (result < 0 && code == EFBIG)
        discard_pending(SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return result;
}

int record_file_reserve(struct record_file *file, size_t size, sbx_error **err)
{
    if (make_room(file->fd, size) < 0)
        return fail_errno(err, "cannot write %s", file->path);
    return 0;
}

int record_file_write(struct record_file *file, const struct buf *line, sbx_error **err)
{
    if (write_without_signals(file, line) == 0)
        return 0;
    if (file->stuck)
        return fail(err, ETIMEDOUT, "cannot write %s: its reader has taken nothing for %d s",
                    file->path, RECORD_WAIT_SECONDS);
    error_set_errno(err, "cannot write %s", file->path);
    record_file_clear(file);
    return -1;
}

void record_file_clear(const struct record_file *file)
{
    if (file->kind == RECORD_LATEST)
        (void)!ftruncate(file->fd, 0);
}
