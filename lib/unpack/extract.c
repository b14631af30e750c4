/* Makes and removes an image's files, always through a folder that was resolved inside the root. */
#include "unpack/extract.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/text_set.h"
#include "unpack/archive_reader.h"

#include <linux/openat2.h>

/* A layer removes NAME with an entry ".wh.NAME", and empties a folder with the opaque entry. */
#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_WHITEOUT ".wh..wh..opq"

/* Paths here are clean and absolute, with the image's root as "/". */
struct extraction {
    struct archive_reader reader;
    struct arena arena;
    int root;
    struct text_set own_paths; /* Those that this layer has made. */
    struct text_set left_out;  /* Its devices, FIFOs and sockets. */
    struct extracted outcome;
};

static void extraction_free(struct extraction *extraction)
{
    reader_close(&extraction->reader);
    text_set_free(&extraction->own_paths);
    text_set_free(&extraction->left_out);
    arena_free(&extraction->arena);
}

#define cleanup_extraction __attribute__((cleanup(extraction_free)))

/* A path is empty if memory ran out. */
static bool is_root(const char *path)
{
    return !path[0] || !path[1];
}

static bool is_own(const struct extraction *extraction, const char *path)
{
    return text_set_has(&extraction->own_paths, path);
}

/* Records that this layer makes `path`, and so the folders above it. */
static int mark_own(struct extraction *extraction, const char *path)
{
    while (!is_root(path) && !is_own(extraction, path)) {
        if (text_set_add(&extraction->own_paths, path) < 0)
            return -1;
        path = path_parent(&extraction->arena, path);
    }
    return 0;
}

/* An archive may hold a link to /etc, and then a file below that link. Both stay in the root. */
static int open_folder(const struct extraction *extraction, const char *path)
{
    return open_resolved(extraction->root, path, O_PATH | O_DIRECTORY,
                         RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

/* An archive need not list the folders that its files are in. */
static int open_or_make_folder(struct extraction *extraction, const char *path)
{
    int fd = open_folder(extraction, path);
    if (fd >= 0)
        return fd;
    if (errno != ENOENT || is_root(path))
        return -1;
    cleanup_fd int parent = open_or_make_folder(extraction, path_parent(&extraction->arena, path));
    if (parent < 0)
        return -1;
    if (mkdirat(parent, path_name(path), 0755) < 0)
        return -1;
    return open_folder(extraction, path);
}

/* The result of a whiteout whose path could not be looked at. */
static int succeed_if_absent(void)
{
    if (errno == ENOENT || errno == ENOTDIR)
        return 0;
    return -1;
}

/* A whiteout removes what lower layers put there, but not what its own layer did. */
static int white_out(struct extraction *extraction, const char *path, bool only_contents)
{
    struct arena *arena = &extraction->arena;
    const char *name = is_root(path) ? "." : path_name(path);
    struct stat status;
    cleanup_fd int parent = open_folder(extraction, path_parent(arena, path));
    if (parent < 0)
        return succeed_if_absent();
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return succeed_if_absent();
    if (!only_contents && !is_own(extraction, path))
        return remove_tree(parent, name);
    if (!S_ISDIR(status.st_mode))
        return 0;

    strings children = {0};
    if (dir_names(arena, parent, name, &children) < 0)
        return -1;
    each (child, children)
        if (white_out(extraction, path_join(arena, path, *child), false) < 0)
            return -1;
    return 0;
}

/* Fails with EBADMSG if the archive is damaged before the file's last byte. */
static int copy_contents(struct extraction *extraction, int fd, uint64_t size)
{
    char block[READER_BLOCK];
    for (uint64_t left = size; left > 0;) {
        ssize_t got = reader_read(&extraction->reader, block, smaller(left, sizeof block));
        if (got == 0)
            return 0;
        if (got < 0)
            return fail_with(EBADMSG);
        if (fd_write_all(fd, block, (size_t)got) < 0)
            return -1;
        extraction->outcome.bytes += (uint64_t)got;
        left -= (uint64_t)got;
    }
    /* Only a read beyond the last byte makes libarchive look for the padding. */
    extraction->outcome.lacks_padding = reader_read(&extraction->reader, block, 1) < 0;
    return 0;
}

/* libarchive gives no bytes for a sparse file that is all hole. */
static int extend_to(int fd, off_t size)
{
    off_t written = lseek(fd, 0, SEEK_CUR);
    if (written < 0)
        return -1;
    if (written >= size)
        return 0;
    if (lseek(fd, size - 1, SEEK_SET) < 0)
        return -1;
    return fd_write_all(fd, "", 1);
}

static int make_file(struct extraction *extraction, const struct tar_entry *entry, int parent,
                     const char *name)
{
    const struct timespec times[] = {{.tv_sec = entry->modified}, {.tv_sec = entry->modified}};
    cleanup_fd int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (copy_contents(extraction, fd, (uint64_t)entry->size) < 0)
        return -1;
    if (extend_to(fd, entry->size) < 0)
        return -1;
    /* The owner can read every file, and none is setuid or setgid. */
    if (fchmod(fd, (entry->mode & 0777) | 0400) < 0)
        return -1;
    return futimens(fd, times);
}

static int leave_out(struct extraction *extraction, const char *path)
{
    return text_set_add(&extraction->left_out, path);
}

/* Another name for a file that was left out is left out too. */
static int make_hard_link(struct extraction *extraction, const struct tar_entry *entry, int parent,
                          const char *path)
{
    const char *target = path_clean(&extraction->arena, "/", entry->hard_link);
    cleanup_fd int folder = open_folder(extraction, path_parent(&extraction->arena, target));
    if (folder < 0)
        return -1;
    if (linkat(folder, path_name(target), parent, path_name(path), 0) == 0)
        return 0;
    if (errno == ENOENT && text_set_has(&extraction->left_out, target))
        return leave_out(extraction, path);
    return -1;
}

/* The owner keeps every right, so that later layers can change the folder without a capability. */
static int set_folder_mode(const struct tar_entry *entry, int parent, const char *name)
{
    cleanup_fd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    return fchmod(fd, (entry->mode & 01777) | 0700);
}

static bool is_real_folder(int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return S_ISDIR(status.st_mode);
}

/* Replaces whatever has the entry's name, except that a folder merges with a folder. */
static int make_entry(struct extraction *extraction, const struct tar_entry *entry,
                      const char *path)
{
    const char *name = path_name(path);
    cleanup_fd int parent = open_or_make_folder(extraction, path_parent(&extraction->arena, path));
    if (parent < 0)
        return -1;
    bool merges = S_ISDIR(entry->mode) && is_real_folder(parent, name);
    if (!merges && remove_tree(parent, name) < 0)
        return -1;

    if (entry->hard_link)
        return make_hard_link(extraction, entry, parent, path);
    switch (entry->mode & S_IFMT) {
    case S_IFDIR:
        if (!merges && mkdirat(parent, name, 0700) < 0)
            return -1;
        return set_folder_mode(entry, parent, name);
    case S_IFLNK:
        return symlinkat(text_or(entry->symlink, ""), parent, name);
    case S_IFREG:
        return make_file(extraction, entry, parent, name);
    default:
        return leave_out(extraction, path); /* A device, a FIFO or a socket. */
    }
}

static int apply_entry(struct extraction *extraction, const struct tar_entry *entry,
                       const char *path)
{
    const char *name = path_name(path);
    const char *parent = path_parent(&extraction->arena, path);
    if (equal(name, OPAQUE_WHITEOUT))
        return white_out(extraction, parent, true);

    const char *removed = after(name, WHITEOUT_PREFIX);
    if (removed) {
        /* ".wh..." would remove the folder above, which may be the store. */
        if (index_of(WORDS("", ".", ".."), removed) >= 0)
            return fail_with(EINVAL);
        return white_out(extraction, path_join(&extraction->arena, parent, removed), false);
    }

    if (mark_own(extraction, path) < 0)
        return -1;
    if (!*name)
        return 0;
    return make_entry(extraction, entry, path);
}

static int extract_entry(struct extraction *extraction, const struct tar_entry *entry,
                         sbx_error **err)
{
    const char *path = path_clean(&extraction->arena, "/", entry->path);
    if (extraction->arena.failed)
        return fail_memory(err);
    if (apply_entry(extraction, entry, path) == 0)
        return 0;
    int code = errno;
    if (code == EBADMSG)
        return reader_fail(&extraction->reader, err);
    const char *shown = quote_word(&extraction->arena, path);
    errno = code;
    return fail_errno(err, "cannot unpack %s", shown);
}

int extract_archive(int file, int root, struct extracted *outcome, sbx_error **err)
{
    cleanup_extraction struct extraction extraction = {.root = root};
    if (reader_open(&extraction.reader, file, READER_TAR, err) < 0)
        return -1;
    while (!extraction.outcome.lacks_padding) {
        struct tar_entry entry;
        int found = reader_next(&extraction.reader, &entry);
        if (found < 0)
            return reader_fail(&extraction.reader, err);
        if (found == 0)
            break;
        if (extract_entry(&extraction, &entry, err) < 0)
            return -1;
    }
    *outcome = extraction.outcome;
    return 0;
}
