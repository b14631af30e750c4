/* Keeps and finds the copies in the folder `former`. */
#include "caller/changes/former.h"

#include "caller/changes/file_clock.h"
#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "common/base/file.h"
#include "common/base/path.h"

#define COPY_MAX (64 * MIB)

/* A fingerprint ends in a stamp, which no other version of any file has. */
static const char *copy_name(struct arena *arena, const char *fingerprint)
{
    if (!S_ISREG(fingerprint_type(fingerprint)))
        return "";
    return path_join(arena, CHANGES_FORMER, strrchr(fingerprint, ' ') + 1);
}

static const char *packed_refs_name(struct arena *arena, int lower, const char *repository)
{
    struct stat folder;
    if (layer_look(lower, repository, &folder) < 0)
        return "";
    return arena_printf(arena, CHANGES_FORMER "/packed-refs-%llu",
                        (unsigned long long)folder.st_ino);
}

bool former_is_outdated(const struct changes *changes, int lower, const char *path)
{
    const struct timespec began = changes_began(changes);
    struct stat status;
    if (layer_look(lower, path, &status) < 0)
        return true;
    return file_clock_is_later(&status.st_ctim, &began);
}

static void store(const struct changes *changes, const char *name, const struct buf *contents)
{
    if (file_size_allowed(contents->length) < 0)
        return;
    (void)mkdirat(changes->lock, CHANGES_FORMER, 0700);
    cleanup_fd int fd = openat(changes->lock, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && fd_write_all(fd, contents->data, contents->length) < 0)
        (void)unlinkat(changes->lock, name, 0);
}

static void keep_file(const struct changes *changes, int lower, const struct path_record *record)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf contents = {0};
    struct stat status;
    if (!S_ISREG(fingerprint_type(record->fingerprint)))
        return;
    if (layer_read(lower, record->path, S_IFREG, &contents, COPY_MAX) < 0)
        return;
    if (layer_look(lower, record->path, &status) < 0)
        return;
    if (fingerprint_is_current(record->fingerprint, &status))
        store(changes, copy_name(&arena, record->fingerprint), &contents);
}

static void keep_packed_refs(const struct changes *changes, int lower, const char *repository)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf contents = {0};
    const char *name = packed_refs_name(&arena, lower, repository);
    const char *path = path_join(&arena, repository, "packed-refs");
    if (layer_read(lower, path, S_IFREG, &contents, COPY_MAX) < 0 && errno != ENOENT)
        return;
    if (!arena.failed && !former_is_outdated(changes, lower, path))
        store(changes, name, &contents);
}

/* `inside` is the part of a path from its ".git/" on. */
static bool needs_copy(const char *inside)
{
    if (strstr(inside, "/logs/refs/"))
        return ends_with(inside, "/logs/refs/stash");
    if (strstr(inside, "/refs/"))
        return true;
    return index_of(WORDS("index", "config"), path_name(inside)) >= 0;
}

/* For a ref or a packed-refs file: where the path of its repository ends. Otherwise NULL. */
static const char *end_of_repository(const char *inside)
{
    if (strstr(inside, "/logs/refs/"))
        return NULL;
    if (ends_with(inside, "/packed-refs"))
        return strrchr(inside, '/');
    return strstr(inside, "/refs/");
}

void former_keep(const struct changes *changes, int lower, const path_records *records)
{
    cleanup_arena struct arena arena = {0};
    const char *previous = NULL;
    each (record, *records) {
        const char *inside = strstr(record->path, ".git/");
        if (!inside)
            continue;
        if (needs_copy(inside))
            keep_file(changes, lower, record);
        const char *end = end_of_repository(inside);
        if (!end)
            continue;
        const char *repository = arena_slice(&arena, record->path, (size_t)(end - record->path));
        if (!equal(repository, previous))
            keep_packed_refs(changes, lower, repository);
        previous = repository;
    }
}

int former_open(const struct changes *changes, const char *fingerprint)
{
    cleanup_arena struct arena arena = {0};
    return layer_open(changes->lock, copy_name(&arena, fingerprint));
}

int former_open_packed_refs(const struct changes *changes, int lower, const char *repository)
{
    cleanup_arena struct arena arena = {0};
    return layer_open(changes->lock, packed_refs_name(&arena, lower, repository));
}
