/* Copies bytes into and out of the file `contents`, and keeps their holes. */
#include "caller/history/kept_contents.h"

#include "caller/changes/layer.h"
#include "common/base/file.h"

/* Btrfs and XFS share blocks in place of copying them, if both offsets are multiples of this. */
#define BLOCK (4 * KIB)
#define SHARED_FROM (64 * KIB)

static int open_contents(struct layers *layers)
{
    if (layers->contents < 0)
        layers->contents = openat(layers->changes.lock, CHANGES_CONTENTS,
                                  O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return layers->contents;
}

/* A stretch of a file. */
struct stretch {
    int fd;
    off_t start;
};

/* It stops early if the source has been cut short: its next version is kept in turn. */
static int copy_data(struct stretch from, struct stretch to, off_t at, off_t end)
{
    off_t source = from.start + at;
    off_t target = to.start + at;
    while (source < from.start + end) {
        size_t left = (size_t)(from.start + end - source);
        ssize_t copied =
            TEMP_FAILURE_RETRY(copy_file_range(from.fd, &source, to.fd, &target, left, 0));
        if (copied <= 0)
            return (int)copied;
    }
    return 0;
}

/* Where the next data or hole is, counted from the start of the stretch, and at most `size`. */
static off_t seek_within(struct stretch in, off_t at, off_t size, int whence)
{
    off_t found = lseek(in.fd, in.start + at, whence);
    if (found < 0 && errno == ENXIO)
        return size;
    if (found < 0)
        return -1;
    return (off_t)smaller((uint64_t)(found - in.start), (uint64_t)size);
}

static int copy_stretch(struct stretch from, struct stretch to, off_t size)
{
    if (file_size_allowed((uint64_t)to.start + (uint64_t)size) < 0)
        return -1;
    if ((uint64_t)size < SHARED_FROM)
        return copy_data(from, to, 0, size);
    for (off_t hole = 0; hole < size;) {
        off_t data = seek_within(from, hole, size, SEEK_DATA);
        if (data < 0)
            return -1;
        hole = seek_within(from, data, size, SEEK_HOLE);
        if (hole < 0)
            return -1;
        if (copy_data(from, to, data, hole) < 0)
            return -1;
    }
    return ftruncate(to.fd, to.start + size);
}

static int append_link(int upper, const char *path, struct layer_entry *entry, int contents)
{
    cleanup_buf struct buf text = {0};
    if (layer_read(upper, path, entry->mode, &text, PATH_MAX) < 0)
        return -1;
    if (text.length != entry->size)
        return fail_with(ENOENT);
    if (file_size_allowed(entry->kept_at + text.length) < 0)
        return -1;
    return fd_write_all(contents, text.data, text.length);
}

static int append_file(int upper, const char *path, struct layer_entry *entry, int contents)
{
    if (entry->size == 0)
        return 0;
    cleanup_fd int file = layer_open(upper, path);
    if (file < 0)
        return -1;
    if (entry->size >= SHARED_FROM)
        entry->kept_at = (entry->kept_at + BLOCK - 1) / BLOCK * BLOCK;
    return copy_stretch((struct stretch){file, 0},
                        (struct stretch){contents, (off_t)entry->kept_at}, (off_t)entry->size);
}

int contents_keep(struct layers *layers, const char *path, struct layer_entry *entry)
{
    int upper = layer_of(layers, path)->upper;
    int contents = open_contents(layers);
    if (contents < 0)
        return -1;
    off_t end = lseek(contents, 0, SEEK_END);
    if (end < 0)
        return -1;
    entry->kept_at = (uint64_t)end;
    int result;
    if (S_ISLNK(entry->mode))
        result = append_link(upper, path, entry, contents);
    else
        result = append_file(upper, path, entry, contents);
    if (result == 0) {
        entry->flags |= ENTRY_KEPT;
        return 0;
    }
    int code = errno;
    if (ftruncate(contents, end) < 0)
        return -1;
    return fail_with(code);
}

int contents_read(struct layers *layers, const struct layer_entry *kept, struct buf *out)
{
    if (open_contents(layers) < 0)
        return -1;
    char *room = buf_reserve(out, kept->size);
    if (!room)
        return fail_with(ENOMEM);
    ssize_t got = pread(layers->contents, room, kept->size, (off_t)kept->kept_at);
    if (got < 0)
        return -1;
    if ((uint64_t)got != kept->size)
        return fail_with(EIO);
    buf_commit(out, kept->size);
    return 0;
}

static bool link_equals(struct layers *layers, const char *path, const struct layer_entry *kept)
{
    cleanup_buf struct buf before = {0};
    cleanup_buf struct buf now = {0};
    if (contents_read(layers, kept, &before) < 0)
        return false;
    if (layer_read(layer_of(layers, path)->upper, path, kept->mode, &now, PATH_MAX) < 0)
        return false;
    return equal(before.data, now.data);
}

bool contents_equal(struct layers *layers, const char *path, const struct layer_entry *kept)
{
    if (S_ISLNK(kept->mode))
        return link_equals(layers, path, kept);
    if (open_contents(layers) < 0)
        return false;
    cleanup_fd int file = layer_open(layer_of(layers, path)->upper, path);
    if (file < 0)
        return false;
    return layer_same_bytes(file, layers->contents, (off_t)kept->kept_at, (off_t)kept->size);
}

int contents_write_to(struct layers *layers, const struct layer_entry *kept, int file)
{
    struct stat status;
    if (open_contents(layers) < 0 || fstat(layers->contents, &status) < 0)
        return -1;
    /* As after a power cut. */
    if (kept->size && kept->kept_at + kept->size > (uint64_t)status.st_size)
        return fail_with(EIO);
    return copy_stretch((struct stretch){layers->contents, (off_t)kept->kept_at},
                        (struct stretch){file, 0}, (off_t)kept->size);
}

uint64_t contents_disk_bytes(const struct layers *layers)
{
    struct stat status;
    if (fstatat(layers->changes.lock, CHANGES_CONTENTS, &status, 0) < 0)
        return 0;
    return entry_from_status(&status).disk_bytes;
}

struct extent {
    uint64_t start, end;
};

static int compare_extents(const void *a, const void *b)
{
    const struct extent *first = a;
    const struct extent *second = b;
    if (first->start == second->start)
        return 0;
    return first->start < second->start ? -1 : 1;
}

void contents_sweep(struct layers *layers)
{
    cleanup_arena struct arena arena = {0};
    VEC(struct extent) needed = {0};
    uint64_t end = 0;
    for (const struct ledger_group *group = layers->ledger.oldest; group; group = group->later)
        for (const struct ledger_record *record = group->first; record; record = record->next)
            if (record->entry.flags & ENTRY_KEPT)
                *vec_push(&arena, &needed) = (struct extent){
                    record->entry.kept_at, record->entry.kept_at + record->entry.size};
    if (arena.failed || open_contents(layers) < 0)
        return;
    if (needed.count)
        qsort(needed.items, needed.count, sizeof *needed.items, compare_extents);
    each (extent, needed) {
        if (extent->start >= end + BLOCK)
            (void)fallocate(layers->contents, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                            (off_t)end, (off_t)(extent->start - end));
        end = larger(end, extent->end);
    }
    if (lseek(layers->contents, 0, SEEK_END) > (off_t)end &&
        ftruncate(layers->contents, (off_t)end) < 0)
        return;
}
