/* Keeps and finds the copies in the folder `former`. */
#include "caller/changes/former.h"

#include "caller/changes/file_clock.h"
#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "common/base/file.h"
#include "common/base/path.h"

#define SINCE CHANGES_FORMER "/since"
#define COPY_MAX (64 * MIB)

/* A fingerprint ends in a stamp, which no other version of any file has. */
static const char *copy_name(struct arena *arena, const char *fingerprint)
{
    if (!S_ISREG(fingerprint_type(fingerprint)))
        return "";
    return path_join(arena, CHANGES_FORMER, strrchr(fingerprint, ' ') + 1);
}

void former_note_no_git_changes(const struct changes *changes, const struct timespec *time)
{
    struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
    if (time)
        times[1] = *time;
    if (utimensat(changes->lock, SINCE, times, 0) == 0 || errno != ENOENT)
        return;
    (void)mkdirat(changes->lock, CHANGES_FORMER, 0700);
    if (mknodat(changes->lock, SINCE, S_IFREG | 0600, 0) == 0)
        (void)utimensat(changes->lock, SINCE, times, 0);
}

int former_expect_old_git_changes(const struct changes *changes)
{
    return remove_tree(changes->lock, SINCE);
}

/* Commands had seen all that the host did in its repositories before this time. */
static struct timespec git_changes_began(const struct changes *changes)
{
    struct stat since;
    if (fstatat(changes->lock, SINCE, &since, 0) < 0)
        return changes_began(changes);
    return since.st_mtim;
}

/* A copy is good for the time from which it was made, and no other. */
static const char *packed_refs_name(struct arena *arena, const struct changes *changes, int lower,
                                    const char *repository)
{
    struct stat folder, since;
    if (layer_look(lower, repository, &folder) < 0)
        return "";
    const char *name =
        arena_printf(arena, CHANGES_FORMER "/packed-refs-%llu", (unsigned long long)folder.st_ino);
    if (fstatat(changes->lock, SINCE, &since, 0) < 0)
        return name;
    return arena_printf(arena, "%s-%lld.%ld", name, (long long)since.st_mtim.tv_sec,
                        since.st_mtim.tv_nsec);
}

bool former_is_outdated(const struct changes *changes, int lower, const char *path)
{
    const struct timespec began = git_changes_began(changes);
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

static bool read_if_current(int lower, const char *path, const char *fingerprint,
                            struct buf *contents, size_t limit)
{
    struct stat status;
    if (!S_ISREG(fingerprint_type(fingerprint)))
        return false;
    if (layer_read(lower, path, S_IFREG, contents, limit) < 0)
        return false;
    if (layer_look(lower, path, &status) < 0)
        return false;
    return fingerprint_is_current(fingerprint, &status);
}

static void keep_file(const struct changes *changes, int lower, const struct path_record *record)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf contents = {0};
    if (read_if_current(lower, record->path, record->fingerprint, &contents, COPY_MAX))
        store(changes, copy_name(&arena, record->fingerprint), &contents);
}

void former_keep_text(const struct changes *changes, int lower, const char *path,
                      const char *fingerprint)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf contents = {0};
    const char *name = copy_name(&arena, fingerprint);
    if (!*name || fingerprint_size(fingerprint) > FORMER_TEXT_MAX)
        return;
    if (faccessat(changes->lock, name, F_OK, 0) == 0)
        return;
    if (!read_if_current(lower, path, fingerprint, &contents, FORMER_TEXT_MAX))
        return;
    if (strlen(buf_text(&contents)) == contents.length)
        store(changes, name, &contents);
}

int former_read_text(const struct changes *changes, const char *fingerprint, struct buf *out)
{
    cleanup_fd int copy = former_open(changes, fingerprint);
    if (!S_ISREG(fingerprint_type(fingerprint)) || copy < 0)
        return -1;
    if (fd_read_all(copy, out, FORMER_TEXT_MAX) < 0)
        return -1;
    if (out->length != fingerprint_size(fingerprint))
        return -1;
    return 0;
}

void former_begin_anew(const struct changes *changes)
{
    (void)remove_tree(changes->lock, CHANGES_FORMER);
    (void)utimensat(changes->lock, layer_names(LAYER_WORKSPACE).lower, NULL, 0);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void former_sweep(const struct changes *changes, const struct ledger *ledger)
{
    cleanup_arena struct arena arena = {0};
    strings named = {0};
    /* bsearch needs a list that is not empty. */
    *vec_push(&arena, &named) = "";
    for (const struct ledger_group *group = ledger->oldest; group; group = group->later)
        for (const struct ledger_record *record = group->first; record; record = record->next)
            if (record->base && S_ISREG(fingerprint_type(record->base)))
                *vec_push(&arena, &named) = strrchr(record->base, ' ') + 1;
    if (arena.failed)
        return;
    strings_sort(&named);
    cleanup_dir DIR *listing = dir_open(changes->lock, CHANGES_FORMER);
    each_entry (entry, listing) {
        const char *name = entry->d_name;
        if (after(name, "packed-refs-") || equal(name, path_name(SINCE)))
            continue;
        if (!bsearch(&name, named.items, named.count, sizeof *named.items, compare_names))
            (void)unlinkat(dirfd(listing), name, 0);
    }
}

static void keep_packed_refs(const struct changes *changes, int lower, const char *repository)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf contents = {0};
    const char *name = packed_refs_name(&arena, changes, lower, repository);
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
    return layer_open(changes->lock, packed_refs_name(&arena, changes, lower, repository));
}
