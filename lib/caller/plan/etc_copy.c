/* Checks the copy of /etc against the host, and makes it anew. */
#include "caller/plan/etc_copy.h"

#include "caller/plan/etc_selection.h"
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/data/data.h"
#include "common/plan/plan.h"
#include "common/protect/pending_store.h"
#include "config.h"

#include <sys/file.h>
#include <time.h>

#define FILES "files"
#define SOURCES "sources"
/* A cleaner of /var/tmp goes by age, and would take single files. */
enum { LIFE_SECONDS = 24 * 60 * 60 };
enum { FIELD_MADE, FIELD_DIGEST, FIELD_PATHS, FIELD_OUTSIDE, FIELD_COUNT };

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ (digest >> 32);
}

/* Another release may choose other files. */
static uint64_t first_digest(void)
{
    return mix(mix(text_hash(data_etc), text_hash(data_root)), text_hash(SBX_BUILD_VERSION));
}

static uint64_t mix_file(uint64_t digest, ino_t inode, struct timespec changed)
{
    return mix(mix(digest, inode), file_time(changed));
}

/* `paths` holds one string after another. */
static uint64_t present_digest(const struct field *paths)
{
    uint64_t digest = first_digest();
    cleanup_fd int etc = open("/etc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *path = paths->data; path < paths->data + paths->size;
         path += strlen(path) + 1) {
        struct stat status;
        if (fstatat(etc, text_or(after(path, "/etc/"), path), &status, AT_SYMLINK_NOFOLLOW) < 0)
            status = (struct stat){0};
        digest = mix_file(digest, status.st_ino, status.st_ctim);
    }
    return digest;
}

/* The files are not flushed, so they count for nothing after a boot. */
static bool is_recent(uint64_t made)
{
    struct timespec since_boot = {0};
    (void)clock_gettime(CLOCK_BOOTTIME, &since_boot);
    uint64_t age = (uint64_t)time(NULL) - made;
    return age < smaller(LIFE_SECONDS, (uint64_t)since_boot.tv_sec);
}

static bool is_current(struct arena *arena, int folder, struct etc_copy *copy)
{
    cleanup_arena struct arena scratch = {0};
    field_list fields = {0};
    if (fields_load(&scratch, folder, SOURCES, &fields) < 0 || fields.count != FIELD_COUNT)
        return false;
    const struct field *field = fields.items;
    if (!is_recent(field_number(&field[FIELD_MADE])))
        return false;
    if (!copy->is_unchecked &&
        field_number(&field[FIELD_DIGEST]) != present_digest(&field[FIELD_PATHS]))
        return false;
    if (field[FIELD_OUTSIDE].size)
        copy->outside = strings_split(arena, field[FIELD_OUTSIDE].data, '\n');
    return file_exists(folder, FILES "/passwd");
}

/* Reading all these links would be felt at each start, so the answer is kept with the copy. */
static void list_outside(struct arena *arena, struct buf *list)
{
    for (const char *const *folder = WORDS("/usr/local/bin", "/usr/bin"); *folder; folder++) {
        cleanup_dir DIR *listing = dir_open(AT_FDCWD, *folder);
        each_entry (entry, listing) {
            if (entry->d_type == DT_REG || strchr(entry->d_name, '\n'))
                continue;
            const char *path = path_join(arena, *folder, entry->d_name);
            const char *real = path_real(arena, path);
            if (real && !root_shows_whole(real))
                buf_printf(list, "%s%s", list->length ? "\n" : "", path);
        }
    }
}

static int save_sources(int folder, const struct witnesses *witnesses, const struct buf *outside)
{
    cleanup_buf struct buf paths = {0};
    cleanup_buf struct buf text = {0};
    uint64_t digest = first_digest();
    each (witness, witnesses->list) {
        buf_add(&paths, witness->path, strlen(witness->path) + 1);
        digest = mix_file(digest, witness->inode, witness->changed);
    }
    /* A file that has changed just now could change again, with the same time. */
    fields_add_number(&text, witnesses->are_reliable ? (uint64_t)time(NULL) : 0);
    fields_add_number(&text, digest);
    fields_add(&text, buf_text(&paths), paths.length);
    fields_add(&text, buf_text(outside), outside->length);
    if (paths.failed || outside->failed)
        return fail_with(ENOMEM);
    return fields_save(folder, SOURCES, &text);
}

static int make_anew(struct arena *arena, int folder, struct etc_copy *copy)
{
    cleanup_arena struct arena scratch = {0};
    cleanup_buf struct buf outside = {0};
    struct snapshot_reader reader = {
        .arena = &scratch, .entries_left = SNAPSHOT_ENTRIES_MAX, .bytes_left = SNAPSHOT_BYTES_MAX};
    struct etc_selection selection;
    snapshot have;
    if (etc_select(&scratch, &selection) < 0 || sticky_error_check("", NULL) < 0)
        return -1;
    each (file, selection.files)
        if (file_size_allowed(file->size) < 0)
            return -1;
    if (unlinkat(folder, SOURCES, 0) < 0 && errno != ENOENT)
        return -1;
    if (snapshot_read(&reader, folder, FILES, &have) < 0)
        return -1;
    if (snapshot_write(folder, FILES, &have, &selection.files, WRITE_CACHE) < 0)
        return -1;
    list_outside(&scratch, &outside);
    if (outside.length)
        copy->outside = strings_split(arena, buf_text(&outside), '\n');
    return save_sources(folder, &selection.witnesses, &outside);
}

/* Root's commands are somebody else on the host, and must be able to reach the files. */
static int open_passable_folder(int dir, const char *name)
{
    struct stat status;
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    cleanup_fd int folder = openat(dir, name, flags);
    if (folder < 0 && errno == ENOENT && (mkdirat(dir, name, 0700) == 0 || errno == EEXIST))
        folder = openat(dir, name, flags);
    if (folder < 0 || fstat(folder, &status) < 0)
        return -1;
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail_with(EACCES);
    if ((status.st_mode & 0777) != 0711 && fchmod(folder, 0711) < 0)
        return -1;
    return fd_take(&folder);
}

/* Containers may share a /var/tmp, and each has an /etc of its own. */
static const char *folder_name(struct arena *arena)
{
    struct stat etc = {0};
    (void)stat("/etc", &etc);
    return arena_printf(arena, "etc-1-%jx-%jx", (uintmax_t)etc.st_dev, (uintmax_t)etc.st_ino);
}

static int open_in(struct arena *arena, const char *place, struct etc_copy *copy)
{
    const char *name = folder_name(arena);
    cleanup_fd int above = open_passable_folder(AT_FDCWD, place);
    if (above < 0)
        return -1;
    cleanup_fd int folder = open_passable_folder(above, name);
    if (folder < 0)
        return -1;
    if (!is_current(arena, folder, copy)) {
        copy->is_unchecked = false;
        if (flock(folder, LOCK_EX) < 0)
            return -1;
        if (!is_current(arena, folder, copy) && make_anew(arena, folder, copy) < 0)
            return -1;
    }
    copy->files = arena_printf(arena, "%s/%s/" FILES, place, name);
    return 0;
}

static struct etc_copy open_anywhere(struct arena *arena, struct etc_copy copy)
{
    strings places = store_machine_places(arena);
    each (place, places) {
        if (open_in(arena, *place, &copy) == 0)
            return copy;
        copy.obstacle = arena_printf(arena, "%s: %s", *place, strerror(errno));
    }
    return copy;
}

struct etc_copy etc_copy_open(struct arena *arena)
{
    return open_anywhere(arena, (struct etc_copy){0});
}

struct etc_copy etc_copy_open_unchecked(struct arena *arena)
{
    return open_anywhere(arena, (struct etc_copy){.is_unchecked = true});
}

bool etc_copy_is_current(const struct etc_copy *copy)
{
    cleanup_arena struct arena arena = {0};
    struct etc_copy found = {0};
    if (!copy->files || !copy->is_unchecked)
        return true;
    cleanup_fd int folder =
        open(path_parent(&arena, copy->files), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || !is_current(&arena, folder, &found))
        return false;
    /* Another run may have renewed it since. */
    return strings_equal(&found.outside, &copy->outside);
}
