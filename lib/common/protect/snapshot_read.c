/* Reads a protected file or folder into memory, while a command may be changing it. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/protect/snapshot.h"

#include <linux/openat2.h>

enum { DEPTH_MAX = 64, PATH_LENGTH_MAX = 2048 };

struct reading {
    struct snapshot_reader *reader;
    int top_dir;
    const char *top;
    snapshot *out;
};

int snapshot_open_parent(int dir, const char *path, const char **name)
{
    cleanup_arena struct arena arena = {0};
    *name = path_name(path);
    const char *parent = path_parent(&arena, path);
    if (arena.failed)
        return fail_with(ENOMEM);
    if (!*parent)
        parent = ".";
    return open_resolved(dir, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

/* What has gone or changed its type since it was looked at counts as missing, for this once. */
static int pass_over_if_raced(const struct reading *reading)
{
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EINVAL)
        return -1;
    if (reading->reader->witnesses)
        reading->reader->witnesses->are_reliable = false;
    return 0;
}

static int open_entry(const struct reading *reading, int dir, const char *name,
                      struct file_entry *entry)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    mode_t needed = S_IRUSR;
    if (reading->reader->is_stand_in)
        flags |= O_NOATIME;
    if (S_ISDIR(entry->mode)) {
        flags |= O_DIRECTORY;
        needed |= S_IXUSR;
    }
    bool is_locked = (entry->mode & needed) != needed;
    if (is_locked && reading->reader->unlocks &&
        file_set_mode(dir, name, entry->mode | needed) == 0)
        entry->mode |= needed;
    return openat(dir, name, flags);
}

/* The kernel grants a read lease only on a file that nobody has open for writing. */
static bool has_writer(int fd)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    (void)fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

static int read_content(const struct reading *reading, int dir, const char *name,
                        struct file_entry *entry)
{
    struct snapshot_reader *reader = reading->reader;
    cleanup_buf struct buf content = {0};
    struct stat status;
    cleanup_fd int fd = open_entry(reading, dir, name, entry);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return fail_with(EINVAL);
    if ((uint64_t)status.st_size > reader->bytes_left)
        return fail_with(EFBIG);
    entry->has_writer = reader->finds_writers && has_writer(fd);
    if (fd_read_all(fd, &content, reader->bytes_left) < 0)
        return -1;
    reader->bytes_left -= content.length;
    entry->data = arena_slice(reader->arena, buf_text(&content), content.length);
    entry->size = content.length;
    return 0;
}

static int read_link(const struct reading *reading, int dir, const char *name,
                     struct file_entry *entry)
{
    entry->data = path_link(reading->reader->arena, dir, name);
    if (!entry->data)
        return -1;
    entry->size = strlen(entry->data);
    return 0;
}

static int read_entry(const struct reading *reading, int dir, const char *name, const char *path,
                      int depth);

static int read_folder(const struct reading *reading, int dir, const char *name,
                       struct file_entry entry, int depth)
{
    struct arena *arena = reading->reader->arena;
    cleanup_fd int fd = open_entry(reading, dir, name, &entry);
    if (fd < 0)
        return pass_over_if_raced(reading);
    cleanup_dir DIR *listing = fdopendir(fd);
    if (!listing)
        return -1;
    fd_take(&fd); /* The listing owns the descriptor now. */
    *vec_push(arena, reading->out) = entry;
    each_entry (child, listing) {
        const char *path = arena_printf(arena, "%s/%s", entry.path, child->d_name);
        if (read_entry(reading, dirfd(listing), child->d_name, path, depth + 1) < 0)
            return -1;
    }
    /* dir_next leaves errno at 0 unless readdir failed. */
    if (errno)
        return pass_over_if_raced(reading);
    return 0;
}

static void add_witness(const struct reading *reading, const char *path, const struct stat *status)
{
    struct snapshot_reader *reader = reading->reader;
    if (!reader->witnesses)
        return;
    const char *whole = arena_printf(reader->arena, "%s%s", reading->top, path);
    if (reader->is_stand_in)
        witnesses_add_mappable(reader->arena, reader->witnesses, reading->top_dir, whole, status);
    else
        witnesses_add(reader->arena, reader->witnesses, reading->top_dir, whole, status);
}

static int read_entry(const struct reading *reading, int dir, const char *name, const char *path,
                      int depth)
{
    struct snapshot_reader *reader = reading->reader;
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            return -1;
        add_witness(reading, path, NULL);
        return 0;
    }
    if (!reader->entries_left || depth > DEPTH_MAX || strlen(path) > PATH_LENGTH_MAX)
        return fail_with(EFBIG);
    reader->entries_left--;
    add_witness(reading, path, &status);
    struct file_entry entry = {.path = path,
                               .mode = status.st_mode,
                               .data = "",
                               .modified = status.st_mtim,
                               .changed = status.st_ctim};
    if (S_ISDIR(entry.mode))
        return read_folder(reading, dir, name, entry, depth);
    entry.has_other_names = status.st_nlink > 1;
    if (S_ISREG(entry.mode) && read_content(reading, dir, name, &entry) < 0)
        return pass_over_if_raced(reading);
    if (S_ISLNK(entry.mode) && read_link(reading, dir, name, &entry) < 0)
        return pass_over_if_raced(reading);
    *vec_push(reader->arena, reading->out) = entry;
    return 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct file_entry *)a)->path, ((const struct file_entry *)b)->path);
}

int snapshot_read(struct snapshot_reader *reader, int dir, const char *path, snapshot *out)
{
    struct reading reading = {.reader = reader, .top_dir = dir, .top = path, .out = out};
    const char *name;
    *out = (snapshot){0};
    cleanup_fd int parent = snapshot_open_parent(dir, path, &name);
    if (parent < 0)
        return pass_over_if_raced(&reading);
    if (read_entry(&reading, parent, name, "", 0) < 0)
        return -1;
    if (reader->arena->failed)
        return fail_with(ENOMEM);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_paths);
    return 0;
}
