/* Writes a file's content so that nobody sees a part of it. */
#include "common/base/file.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <sys/sendfile.h>

int arriving_create(struct arriving_file *file, const char *token)
{
    file->fd = openat(file->dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file->fd >= 0)
        return 0;
    if (errno != EOPNOTSUPP)
        return -1;
    snprintf(file->part, sizeof file->part, ".sbx-part-%s", token);
    file->fd = openat(file->dir, file->part, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file->fd >= 0)
        return 0;
    file->part[0] = '\0';
    return -1;
}

int arriving_complete(struct arriving_file *file, bool sync)
{
    if (ftruncate(file->fd, (off_t)file->size) < 0)
        return -1;
    /* A network file system reports a failed write only when a descriptor is closed. */
    int duplicate = fd_duplicate(file->fd);
    if (duplicate < 0)
        return -1;
    if (close(duplicate) < 0)
        return -1;
    if (fchmod(file->fd, file->mode) < 0)
        return -1;
    if (futimens(file->fd, (struct timespec[]){file->time, file->time}) < 0)
        return -1;
    if (sync)
        return fdatasync(file->fd);
    return 0;
}

int arriving_name(struct arriving_file *file, const char *name)
{
    if (!file->part[0]) {
        char nameless[32];
        snprintf(nameless, sizeof nameless, "/proc/self/fd/%d", file->fd);
        return linkat(AT_FDCWD, nameless, file->dir, name, AT_SYMLINK_FOLLOW);
    }
    if (rename_to_new(file->dir, file->part, name) < 0)
        return -1;
    file->part[0] = '\0';
    return 0;
}

void arriving_close(struct arriving_file *file)
{
    if (!file->open)
        return;
    int saved = errno;
    fd_close(&file->fd);
    if (file->part[0])
        (void)unlinkat(file->dir, file->part, 0);
    fd_close(&file->dir);
    free((void *)file->path);
    free((void *)file->place);
    *file = (struct arriving_file){0};
    errno = saved;
}

/* The result of a function whose last call failed, where one error is harmless. */
static int succeed_if_errno(int harmless)
{
    if (errno == harmless)
        return 0;
    return -1;
}

int next_data(int fd, off_t at, off_t size, off_t *start, off_t *end)
{
    *start = size;
    *end = size;
    /* ENXIO means that no data follows, or that the file has shrunk meanwhile. */
    off_t data = lseek(fd, at, SEEK_DATA);
    if (data < 0)
        return succeed_if_errno(ENXIO);
    if (data >= size)
        return 0;
    off_t hole = lseek(fd, data, SEEK_HOLE);
    if (hole < 0)
        return succeed_if_errno(ENXIO);
    *start = data;
    if (hole < size)
        *end = hole;
    return 0;
}

static int reserve_room(int from, int to, off_t size)
{
    off_t start = 0;
    for (off_t end = 0; end < size;) {
        if (next_data(from, end, size, &start, &end) < 0)
            return -1;
        if (start >= end)
            continue;
        if (fallocate(to, FALLOC_FL_KEEP_SIZE, start, end - start) < 0)
            return succeed_if_errno(EOPNOTSUPP);
    }
    return 0;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return -1;
    while (start < end) {
        ssize_t sent = sendfile(to, from, &start, (size_t)(end - start));
        if (sent == 0)
            return fail_with(EIO);
        if (sent < 0)
            return -1;
    }
    return 0;
}

/* Where the file system cannot punch a hole, the zeros are copied. */
static int make_hole(int from, int to, off_t start, off_t end)
{
    if (start == end)
        return 0;
    if (fallocate(to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start) == 0)
        return 0;
    return copy_range(from, to, start, end);
}

int overwrite_in_place(int from, int to)
{
    struct stat wanted;
    struct stat old;
    if (fstat(from, &wanted) < 0)
        return -1;
    if (fstat(to, &old) < 0)
        return -1;
    if (reserve_room(from, to, wanted.st_size) < 0)
        return -1;
    off_t at = 0;
    while (at < wanted.st_size) {
        off_t start;
        off_t end;
        if (next_data(from, at, wanted.st_size, &start, &end) < 0)
            return -1;
        if (make_hole(from, to, at, start) < 0)
            return -1;
        if (copy_range(from, to, start, end) < 0)
            return -1;
        at = end;
    }
    if (ftruncate(to, wanted.st_size) < 0)
        return -1;
    /* Somebody who may write a file but does not own it cannot set its time. */
    (void)futimens(to, (struct timespec[]){wanted.st_mtim, wanted.st_mtim});
    if ((old.st_mode & 0777) == (wanted.st_mode & 0777))
        return 0;
    return fchmod(to, wanted.st_mode & 0777);
}
