/* Reads, writes and copies through open descriptors. */
#include "common/base/file.h"

#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

int fd_read_all(int fd, struct buf *out, size_t limit)
{
    size_t total = 0;
    while (total <= limit) {
        size_t chunk = larger(4096, smaller(total, MIB));
        char *room = buf_reserve(out, chunk);
        if (!room)
            return fail_with(ENOMEM);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, chunk));
        if (sticky_error_if(got < 0))
            return -1;
        if (got == 0)
            return 0;
        buf_commit(out, (size_t)got);
        total += (size_t)got;
    }
    return fail_with(EFBIG);
}

int fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (wrote < 0)
            return -1;
        done += (size_t)wrote;
    }
    return 0;
}

static bool never_blocks(int fd, mode_t mode)
{
    if (S_ISREG(mode) || S_ISBLK(mode))
        return true;
    return fcntl(fd, F_GETFL) & O_NONBLOCK;
}

/* For a pipe or a terminal without RWF_NOWAIT: writes no more than poll promises room for. */
static ssize_t write_after_poll(int fd, mode_t mode, const char *data, size_t size)
{
    enum { TERMINAL_ROOM = 256 };
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) <= 0)
        return fail_with(EAGAIN);
    if (S_ISFIFO(mode))
        return write(fd, data, smaller(size, PIPE_BUF));
    return write(fd, data, smaller(size, TERMINAL_ROOM));
}

/* Setting O_NONBLOCK would change the open file for everybody who shares it. */
ssize_t fd_write_some(int fd, const char *data, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    if (S_ISSOCK(status.st_mode))
        return send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (never_blocks(fd, status.st_mode))
        return write(fd, data, size);
    ssize_t wrote = pwritev2(fd, &(struct iovec){(void *)data, size}, 1, -1, RWF_NOWAIT);
    if (wrote < 0 && errno == EOPNOTSUPP)
        return write_after_poll(fd, status.st_mode, data, size);
    return wrote;
}

bool fd_error_is_temporary(int code)
{
    return code == EAGAIN || code == EINTR;
}

bool fd_same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    if (fstat(a, &first) < 0)
        return false;
    if (fstat(b, &second) < 0)
        return false;
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int copy_range(int from, int to, off_t at, off_t end)
{
    if (lseek(to, at, SEEK_SET) < 0)
        return -1;
    while (at < end) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &at, (size_t)(end - at)));
        if (sent < 0)
            return -1;
        /* The file was cut short meanwhile. */
        if (sent == 0)
            return fail_with(EIO);
    }
    return 0;
}

int fd_copy_sparse(int from, int to)
{
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0)
        return -1;
    if (ftruncate(to, size) < 0)
        return -1;
    off_t hole = 0;
    for (;;) {
        off_t data = lseek(from, hole, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return 0;
        if (data < 0)
            return -1;
        hole = lseek(from, data, SEEK_HOLE);
        if (hole < 0)
            return -1;
        if (copy_range(from, to, data, hole) < 0)
            return -1;
    }
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0)
        return -1;
    return fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int fd_duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int fd_copy(int from, int to)
{
    char chunk[32 * 1024];
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk));
        if (got <= 0)
            return (int)got;
        if (fd_write_all(to, chunk, (size_t)got) < 0)
            return -1;
    }
}

int fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return -1;
    return 0;
}
