/* Reads, writes and looks at files by name. */
#include "common/base/file.h"

#include "common/base/lookup_log.h"
#include "common/base/random.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* A FIFO that a command left in a file's place would block an open without O_NONBLOCK. */
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

int file_size_allowed(uint64_t size)
{
    struct rlimit limit;
    if (size == 0)
        return 0;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return 0;
    if (size > limit.rlim_cur)
        return fail_with(EFBIG);
    return 0;
}

int memory_file(const char *name, const void *data, size_t size)
{
    if (file_size_allowed(size) < 0)
        return -1;
    cleanup_fd int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    if (fd_write_all(fd, data, size) < 0)
        return -1;
    if (lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return fd_take(&fd);
}

int file_read(int dir, const char *path, struct buf *out, size_t limit)
{
    struct stat status;
    lookup_note(dir, path, LOOKUP_BYTES);
    cleanup_fd int fd = openat(dir, path, READ_FLAGS);
    if (sticky_error_if(fd < 0))
        return -1;
    if (sticky_error_if(fstat(fd, &status) < 0))
        return -1;
    if (S_ISDIR(status.st_mode))
        return fail_with(EISDIR);
    if (!S_ISREG(status.st_mode))
        return fail_with(EINVAL);
    return fd_read_all(fd, out, limit);
}

int file_read_short(int dir, const char *path, char *text, size_t size)
{
    lookup_note(dir, path, LOOKUP_BYTES);
    cleanup_fd int fd = openat(dir, path, READ_FLAGS);
    text[0] = '\0';
    if (fd < 0)
        return -1;
    ssize_t got = read(fd, text, size - 1);
    if (got < 0)
        return -1;
    text[got] = '\0';
    return 0;
}

int file_printf(int dir, const char *path, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cleanup_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (write(fd, text, strlen(text)) < 0)
        return -1;
    return 0;
}

static int fill_and_sync(int fd, const void *data, size_t size, mode_t mode)
{
    if (fd_write_all(fd, data, size) < 0)
        return -1;
    if (fchmod(fd, mode) < 0)
        return -1;
    return fdatasync(fd);
}

/* Removes a file that could not be finished. Returns -1 and keeps errno. */
static int discard(int dir, const char *path)
{
    int cause = errno;
    unlinkat(dir, path, 0);
    return fail_with(cause);
}

/* A random name and O_EXCL keep a command from planting a link where the new file is written. */
int file_replace(int dir, const char *path, const void *data, size_t size, mode_t mode)
{
    char token[13];
    char temporary[PATH_MAX];
    if (random_token(token, sizeof token) < 0)
        return -1;
    if (snprintf(temporary, sizeof temporary, "%s.%s.tmp", path, token) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    cleanup_fd int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (fill_and_sync(fd, data, size, mode) < 0)
        return discard(dir, temporary);
    if (renameat(dir, temporary, dir, path) < 0)
        return discard(dir, temporary);
    return 0;
}

int file_set_mode(int dir, const char *path, mode_t mode)
{
    return fchmodat(dir, path, mode & 07777, AT_SYMLINK_NOFOLLOW);
}

int file_look(int dir, const char *path, struct stat *status)
{
    lookup_note(dir, path, LOOKUP_STATUS);
    int result = fstatat(dir, path, status, AT_SYMLINK_NOFOLLOW);
    if (result < 0)
        sticky_error_note();
    return result;
}

int file_follow(const char *path, struct stat *status)
{
    lookup_note(AT_FDCWD, path, LOOKUP_STATUS);
    int result = stat(path, status);
    if (result < 0)
        sticky_error_note();
    return result;
}

bool file_exists(int dir, const char *path)
{
    struct stat status;
    return file_look(dir, path, &status) == 0;
}

bool file_permits(const char *path, int mode)
{
    lookup_note(AT_FDCWD, path, LOOKUP_STATUS);
    return access(path, mode) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    if (file_follow(path, &status) < 0)
        return false;
    return S_ISDIR(status.st_mode);
}

uint64_t keyed_number(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        if (*line == '\n')
            line++;
        const char *value = after(line, key);
        if (value)
            return strtoull(value, NULL, 10);
    }
    return 0;
}
