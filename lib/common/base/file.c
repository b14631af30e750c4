/* Reads, writes and opens files. */
#include "common/base/file.h"

#include "common/base/random.h"

#include <linux/openat2.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

int fd_read_all(int fd, struct buf *out, size_t limit)
{
    for (size_t total = 0;;) {
        size_t chunk = larger(4096, smaller(total, MIB));
        char *room = buf_reserve(out, chunk);
        if (!room)
            return errno = ENOMEM, -1;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, chunk));
        if (sticky_error_if(got < 0) || got == 0)
            return (int)got;
        buf_commit(out, (size_t)got);
        total += (size_t)got;
        if (total > limit)
            return errno = EFBIG, -1;
    }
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

/* O_NONBLOCK would change the description for everybody who shares it. */
ssize_t fd_write_some(int fd, const char *data, size_t size)
{
    enum { TERMINAL_ROOM = 256 };
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    if (S_ISSOCK(status.st_mode))
        return send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode) || (fcntl(fd, F_GETFL) & O_NONBLOCK))
        return write(fd, data, size);
    ssize_t wrote = pwritev2(fd, &(struct iovec){(void *)data, size}, 1, -1, RWF_NOWAIT);
    if (wrote >= 0 || errno != EOPNOTSUPP)
        return wrote;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) <= 0)
        return errno = EAGAIN, -1;
    return write(fd, data, smaller(size, S_ISFIFO(status.st_mode) ? PIPE_BUF : TERMINAL_ROOM));
}

bool fd_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int fd_copy_sparse(int from, int to)
{
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0 || ftruncate(to, size) < 0)
        return -1;
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return -1;
        while (at < end) {
            ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &at, (size_t)(end - at)));
            /* The file was cut short meanwhile. */
            if (sent == 0)
                errno = EIO;
            if (sent <= 0)
                return -1;
        }
    }
    return errno == ENXIO ? 0 : -1;
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int fd_duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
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

int file_size_allowed(uint64_t size)
{
    struct rlimit limit;
    if (size == 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0 || size <= limit.rlim_cur)
        return 0;
    errno = EFBIG;
    return -1;
}

int memory_file(const char *name, const void *data, size_t size)
{
    if (file_size_allowed(size) < 0)
        return -1;
    cleanup_fd int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || fd_write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return fd_take(&fd);
}

int file_read(int dir, const char *path, struct buf *out, size_t limit)
{
    cleanup_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    if (sticky_error_if(fd < 0 || fstat(fd, &status) < 0))
        return -1;
    if (!S_ISREG(status.st_mode))
        return errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL, -1;
    return fd_read_all(fd, out, limit);
}

int file_read_short(int dir, const char *path, char *text, size_t size)
{
    cleanup_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    text[got < 0 ? 0 : got] = '\0';
    return got < 0 ? -1 : 0;
}

int file_printf(int dir, const char *path, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cleanup_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

int file_replace(int dir, const char *path, const void *data, size_t size, mode_t mode)
{
    char temporary[PATH_MAX], token[13];
    if (random_token(token, sizeof token) < 0)
        return -1;
    if (snprintf(temporary, sizeof temporary, "%s.%s.tmp", path, token) >= PATH_MAX)
        return errno = ENAMETOOLONG, -1;
    cleanup_fd int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (fd_write_all(fd, data, size) == 0 && fchmod(fd, mode) == 0 && fdatasync(fd) == 0 &&
        renameat(dir, temporary, dir, path) == 0)
        return 0;
    int saved = errno;
    unlinkat(dir, temporary, 0);
    return errno = saved, -1;
}

int file_set_mode(int dir, const char *path, mode_t mode)
{
    return fchmodat(dir, path, mode & 07777, AT_SYMLINK_NOFOLLOW);
}

int file_look(int dir, const char *path, struct stat *status)
{
    return sticky_error_if(fstatat(dir, path, status, AT_SYMLINK_NOFOLLOW) < 0) ? -1 : 0;
}

int file_follow(const char *path, struct stat *status)
{
    return sticky_error_if(stat(path, status) < 0) ? -1 : 0;
}

bool file_exists(int dir, const char *path)
{
    struct stat status;
    return file_look(dir, path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return file_follow(path, &status) == 0 && S_ISDIR(status.st_mode);
}

uint64_t keyed_number(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *value = after(line, key);
        if (value)
            return strtoull(value, NULL, 10);
    }
    return 0;
}

/* One step at a time, for gVisor, which lacks openat2. Refusing ".." keeps it beneath `dir`. */
static int open_without_links(int dir, const char *path, int flags)
{
    char step[NAME_MAX + 1];
    struct stat status;
    cleanup_fd int here = openat(dir, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (bool last = false; here >= 0 && !last;) {
        path += strspn(path, "/");
        size_t length = strcspn(path, "/");
        snprintf(step, sizeof step, "%.*s", (int)larger(length, 1), length ? path : ".");
        path += length;
        last = !path[strspn(path, "/")];
        if (length > NAME_MAX || equal(step, ".."))
            return errno = length > NAME_MAX ? ENAMETOOLONG : EXDEV, -1;
        cleanup_fd int above = fd_take(&here);
        here = openat(above, step, (last ? flags : O_PATH) | O_NOFOLLOW | O_CLOEXEC);
        if (here >= 0 && !(last && (flags & O_NOFOLLOW)) &&
            (fstat(here, &status) < 0 || S_ISLNK(status.st_mode)))
            return errno = ELOOP, -1;
    }
    return fd_take(&here);
}

int open_resolved(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = resolve};
    int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
    return fd < 0 && errno == ENOSYS && (resolve & RESOLVE_NO_SYMLINKS)
               ? open_without_links(dir, path, flags)
               : fd;
}

int open_beneath(int dir, const char *path, int flags)
{
    path += strspn(path, "/");
    return open_resolved(dir, *path ? path : ".", flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int open_parent(int dir, const char *path, const char **name)
{
    char parent[PATH_MAX];
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    *name = slash ? slash + 1 : path;
    if (length >= sizeof parent)
        return errno = ENAMETOOLONG, -1;
    memcpy(parent, path, length);
    parent[length] = '\0';
    return open_beneath(dir, parent, O_PATH | O_DIRECTORY);
}
