/* Reads one layer of a copy-on-write workspace. */
#include "caller/changes/layer.h"

#include "caller/changes/owner.h"
#include "common/base/file.h"

#include <sys/xattr.h>

enum { CHUNK = 16 * 1024 };

struct layer_opening {
    int root;
    const char *path;
    int flags;
};

static int try_open(void *context)
{
    const struct layer_opening *opening = context;
    return open_beneath(opening->root, opening->path, opening->flags | O_NOFOLLOW);
}

static int open_entry(int root, const char *path, int flags)
{
    return as_owner(try_open, &(struct layer_opening){root, path, flags});
}

/* Call it after a failure. A path behind a link or a file counts as missing. */
static int zero_if_missing(void)
{
    switch (errno) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
        return 0;
    default:
        return -1;
    }
}

int layer_look(int root, const char *path, struct stat *status)
{
    *status = (struct stat){0};
    cleanup_fd int fd = open_entry(root, path, O_PATH);
    if (fd < 0)
        return zero_if_missing();
    return fstat(fd, status);
}

int layer_list(struct arena *arena, int root, const char *path, strings *names)
{
    cleanup_fd int fd = open_entry(root, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return zero_if_missing();
    cleanup_dir DIR *listing = fdopendir(fd);
    if (!listing)
        return -1;
    fd_take(&fd);
    each_entry (entry, listing)
        strings_add(arena, names, entry->d_name);
    if (errno)
        return zero_if_missing();
    strings_sort(names);
    return 0;
}

static int try_read_opaque(void *context)
{
    char mark = 0;
    cleanup_fd int folder = try_open(context);
    if (folder < 0)
        return zero_if_missing();
    if (fgetxattr(folder, LAYER_OPAQUE, &mark, 1) >= 0)
        return mark == 'y';
    if (errno == ENODATA || errno == EOPNOTSUPP)
        return 0;
    return -1;
}

int layer_is_opaque(int root, const char *path)
{
    return as_owner(try_read_opaque, &(struct layer_opening){root, path, O_RDONLY | O_DIRECTORY});
}

bool layer_drop_impure_mark(int root, const char *path)
{
    cleanup_fd int fd = open_beneath(root, path, O_RDONLY | O_DIRECTORY);
    return fd >= 0 && fremovexattr(fd, "user.overlay.impure") == 0;
}

int layer_open(int root, const char *path)
{
    struct stat status;
    cleanup_fd int fd = open_entry(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return fail_with(EINVAL);
    return fd_take(&fd);
}

static int read_link(int root, const char *path, struct buf *out)
{
    char text[PATH_MAX];
    cleanup_fd int link = open_entry(root, path, O_PATH);
    if (link < 0)
        return -1;
    ssize_t length = readlinkat(link, "", text, sizeof text);
    if (length < 0)
        return -1;
    buf_add(out, text, (size_t)length);
    if (out->failed)
        return fail_with(ENOMEM);
    return 0;
}

int layer_read(int root, const char *path, mode_t mode, struct buf *out, size_t limit)
{
    if (S_ISLNK(mode))
        return read_link(root, path, out);
    cleanup_fd int fd = layer_open(root, path);
    if (fd < 0)
        return -1;
    return fd_read_all(fd, out, limit);
}

/* Where the next data is, so that a huge sparse file costs only what it holds. */
static off_t skip_hole(int fd, off_t at, off_t size)
{
    off_t data = lseek(fd, at, SEEK_DATA);
    if (data >= 0)
        return data;
    if (errno == ENXIO)
        return size;
    return at;
}

bool layer_same_bytes(int first, int second, off_t start, off_t size)
{
    char first_chunk[CHUNK], second_chunk[CHUNK];
    for (off_t at = 0; at < size;) {
        ssize_t got = pread(first, first_chunk, sizeof first_chunk, at);
        if (got <= 0)
            return false;
        if (pread(second, second_chunk, (size_t)got, start + at) != got)
            return false;
        if (memcmp(first_chunk, second_chunk, (size_t)got) != 0)
            return false;
        at += got;
        if (at < size)
            at = (off_t)smaller((uint64_t)skip_hole(first, at, size),
                                (uint64_t)(skip_hole(second, start + at, start + size) - start));
    }
    return true;
}

static bool same_link(int first_root, int second_root, const char *path)
{
    cleanup_buf struct buf first = {0};
    cleanup_buf struct buf second = {0};
    if (read_link(first_root, path, &first) < 0)
        return false;
    if (read_link(second_root, path, &second) < 0)
        return false;
    return equal(first.data, second.data);
}

bool layer_same(int first_root, int second_root, const char *path, const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return same_link(first_root, second_root, path);
    cleanup_fd int first = layer_open(first_root, path);
    cleanup_fd int second = layer_open(second_root, path);
    if (first < 0 || second < 0)
        return false;
    return layer_same_bytes(first, second, 0, status->st_size);
}
