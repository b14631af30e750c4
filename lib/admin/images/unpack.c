/* libarchive only reads; every write goes through a descriptor that is resolved inside the root. */
#include "admin/images/unpack.h"

#include "common/base/dynamic.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "config.h"

#if SBX_HAVE_LIBARCHIVE

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <search.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_zstd) X(archive_read_support_filter_xz) \
    X(archive_read_support_filter_bzip2) X(archive_read_support_format_tar) \
    X(archive_read_support_format_raw) X(archive_read_open_fd) \
    X(archive_read_next_header) X(archive_read_data) \
    X(archive_read_free) X(archive_error_string) \
    X(archive_entry_pathname) X(archive_entry_hardlink) \
    X(archive_entry_symlink) X(archive_entry_mode) \
    X(archive_entry_mtime)
/* clang-format on */

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
enum { BLOCK = 64 * 1024 };

struct reader {
    struct {
        FUNCTIONS(DYNAMIC_FIELD)
    } call;
    struct archive *archive;
    struct arena arena;
    void *made; /* The paths that this layer has made, for tsearch. */
    int root;
    uint64_t bytes;
    sbx_error **err;
};

static void keep_key(void *key)
{
    (void)key;
}

static void reader_close(struct reader *reader)
{
    if (reader->archive)
        reader->call.archive_read_free(reader->archive);
    tdestroy(reader->made, keep_key);
    arena_free(&reader->arena);
}

#define cleanup_reader __attribute__((cleanup(reader_close)))

static int damaged(const struct reader *reader)
{
    const char *reason = reader->call.archive_error_string(reader->archive);
    cleanup_arena struct arena arena = {0};
    return fail(reader->err, EINVAL, "not a whole tar archive: %s",
                reason ? quote_line(&arena, reason) : "it is cut short");
}

static int reader_open(struct reader *reader, int file, bool raw)
{
    static const char *const names[] = {FUNCTIONS(DYNAMIC_NAME) NULL};
    if (dynamic_load("libarchive.so.13", names, &reader->call, reader->err) < 0)
        return fail_advice(reader->err, "install libarchive");
    struct archive *archive = reader->archive = reader->call.archive_read_new();
    if (!archive)
        return fail_memory(reader->err);
    reader->call.archive_read_support_filter_gzip(archive);
    reader->call.archive_read_support_filter_zstd(archive);
    reader->call.archive_read_support_filter_xz(archive);
    reader->call.archive_read_support_filter_bzip2(archive);
    (raw ? reader->call.archive_read_support_format_raw
         : reader->call.archive_read_support_format_tar)(archive);
    (void)lseek(file, 0, SEEK_SET);
    return reader->call.archive_read_open_fd(archive, file, BLOCK) == ARCHIVE_OK ? 0
                                                                                 : damaged(reader);
}

int unpack_digest(int file, char hex[SHA256_HEX_SIZE], sbx_error **err)
{
    cleanup_reader struct reader reader = {.err = err};
    struct archive_entry *entry;
    struct sha256 hash;
    char block[BLOCK];
    la_ssize_t got;
    if (reader_open(&reader, file, true) < 0)
        return -1;
    if (reader.call.archive_read_next_header(reader.archive, &entry) != ARCHIVE_OK)
        return damaged(&reader);
    sha256_start(&hash);
    while ((got = reader.call.archive_read_data(reader.archive, block, sizeof block)) > 0)
        sha256_add(&hash, block, (size_t)got);
    sha256_finish(&hash, hex);
    return got < 0 ? damaged(&reader) : 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int open_folder(struct reader *reader, const char *path, bool create)
{
    int fd = open_resolved(reader->root, path, O_PATH | O_DIRECTORY,
                           RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (fd >= 0 || errno != ENOENT || !create || !path[0] || !path[1])
        return fd;
    cleanup_fd int parent = open_folder(reader, path_parent(&reader->arena, path), true);
    return parent < 0 || mkdirat(parent, path_name(path), 0755) < 0
               ? -1
               : open_folder(reader, path, false);
}

/* A whiteout removes what lower layers put there, but not what its own layer did. */
static int white_out(struct reader *reader, const char *path, bool only_contents)
{
    strings names = {0};
    struct stat status;
    cleanup_fd int parent = open_folder(reader, path_parent(&reader->arena, path), false);
    const char *name = path[1] ? path_name(path) : ".";
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    if (!only_contents && !tfind(path, &reader->made, compare_paths))
        return remove_tree(parent, name);
    if (S_ISDIR(status.st_mode) && dir_names(&reader->arena, parent, name, &names) < 0)
        return -1;
    each (child, names)
        if (white_out(reader, path_join(&reader->arena, path, *child), false) < 0)
            return -1;
    return 0;
}

static int write_file(struct reader *reader, struct archive_entry *entry, int parent,
                      const char *name)
{
    char block[BLOCK];
    la_ssize_t got;
    struct timespec modified = {.tv_sec = reader->call.archive_entry_mtime(entry)};
    cleanup_fd int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    while ((got = reader->call.archive_read_data(reader->archive, block, sizeof block)) > 0) {
        if (fd_write_all(fd, block, (size_t)got) < 0)
            return -1;
        reader->bytes += (uint64_t)got;
    }
    if (got < 0)
        return errno = EBADMSG, -1;
    return fchmod(fd, (reader->call.archive_entry_mode(entry) & 0777) | 0400) < 0
               ? -1
               : futimens(fd, (struct timespec[]){modified, modified});
}

static int make_entry(struct reader *reader, struct archive_entry *entry, const char *path)
{
    const char *name = path_name(path), *twin = reader->call.archive_entry_hardlink(entry);
    const char *text = reader->call.archive_entry_symlink(entry);
    mode_t mode = reader->call.archive_entry_mode(entry);
    struct stat old;
    cleanup_fd int parent = open_folder(reader, path_parent(&reader->arena, path), true);
    if (parent < 0)
        return -1;
    bool merges = S_ISDIR(mode) && fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISDIR(old.st_mode);
    if (!merges && remove_tree(parent, name) < 0)
        return -1;
    if (twin) {
        twin = path_clean(&reader->arena, "/", twin);
        cleanup_fd int other = open_folder(reader, path_parent(&reader->arena, twin), false);
        return other < 0 ? -1 : linkat(other, path_name(twin), parent, name, 0);
    }
    if (S_ISDIR(mode))
        return !merges && mkdirat(parent, name, 0700) < 0
                   ? -1
                   : file_set_mode(parent, name, (mode & 01777) | 0700);
    if (S_ISLNK(mode))
        return symlinkat(text ? text : "", parent, name);
    return S_ISREG(mode) ? write_file(reader, entry, parent, name) : 0;
}

static int take_entry(struct reader *reader, struct archive_entry *entry, const char *path)
{
    const char *name = path_name(path), *parent = path_parent(&reader->arena, path),
               *hidden = after(name, WHITEOUT);
    if (equal(name, OPAQUE))
        return white_out(reader, parent, true);
    if (hidden)
        return index_of(WORDS("", ".", ".."), hidden) >= 0
                   ? (errno = EINVAL, -1)
                   : white_out(reader, path_join(&reader->arena, parent, hidden), false);
    for (const char *step = path; step[0] && step[1] && !tfind(step, &reader->made, compare_paths);
         step = path_parent(&reader->arena, step))
        if (!tsearch(step, &reader->made, compare_paths))
            return errno = ENOMEM, -1;
    return *name ? make_entry(reader, entry, path) : 0;
}

int unpack(int file, int root, uint64_t *bytes, sbx_error **err)
{
    cleanup_reader struct reader reader = {.root = root, .err = err};
    struct archive_entry *entry;
    if (reader_open(&reader, file, false) < 0)
        return -1;
    /* A warning is about a name that is not in the caller's locale; its bytes are still right. */
    for (int status;
         (status = reader.call.archive_read_next_header(reader.archive, &entry)) != ARCHIVE_EOF;) {
        const char *given = status == ARCHIVE_OK || status == ARCHIVE_WARN
                                ? reader.call.archive_entry_pathname(entry)
                                : NULL;
        if (!given)
            return damaged(&reader);
        const char *path = path_clean(&reader.arena, "/", given);
        if (reader.arena.failed)
            return fail_memory(err);
        if (take_entry(&reader, entry, path) == 0)
            continue;
        int code = errno;
        if (code == EBADMSG)
            return damaged(&reader);
        const char *shown = quote_word(&reader.arena, path);
        errno = code;
        return fail_errno(err, "cannot unpack %s", shown);
    }
    *bytes += reader.bytes;
    return 0;
}

#else

int unpack_digest(int file, char hex[SHA256_HEX_SIZE], sbx_error **err)
{
    (void)file, (void)hex;
    return fail(err, ENOTSUP, "this build cannot read images (build it with libarchive's headers)");
}

int unpack(int file, int root, uint64_t *bytes, sbx_error **err)
{
    (void)root, (void)bytes;
    return unpack_digest(file, NULL, err);
}

#endif
