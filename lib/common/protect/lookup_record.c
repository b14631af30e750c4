/* Records lookups, and checks them again. */
#include "common/protect/lookup_record.h"

#include "common/base/file.h"
#include "common/base/lookup_log.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protect/witnesses.h"

#include <linux/magic.h>
#include <sys/vfs.h>

enum { NAMES_MAX = 8192, ROOT = 0 };
#define NOWHERE SIZE_MAX

static struct name_status read_status(int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct name_status){.error = errno};
    return (struct name_status){
        .mode = status.st_mode,
        .owner = status.st_uid,
        .group = status.st_gid,
        .device = status.st_dev,
        .inode = status.st_ino,
        .changed = file_time_is_past(status.st_ctim) ? file_time(status.st_ctim) : 0};
}

/* A sum, since a folder may list its names in any order. 0 means that it cannot be read. */
static uint64_t digest_names(int dir, const char *path)
{
    uint64_t digest = 1;
    cleanup_dir DIR *listing = dir_open(dir, path);
    if (!listing)
        return 0;
    each_entry (entry, listing)
        digest += text_hash(entry->d_name) * (2 * (uint64_t)entry->d_type + 1);
    /* dir_next leaves errno at 0 unless readdir failed. */
    if (errno)
        return 0;
    return digest;
}

/* An overlay's folder keeps its times when the folder below it gains a name. */
static bool times_tell_of_names(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type != OVERLAYFS_SUPER_MAGIC;
}

static size_t add_name(struct lookup_record *record, size_t folder, const char *path)
{
    struct recorded_name name = {.path = path, .folder = folder};
    name.status = read_status(AT_FDCWD, path);
    if (S_ISDIR(name.status.mode) && !times_tell_of_names(path))
        name.status.changed = 0;
    bool is_answer =
        !name.status.error || name.status.error == ENOENT || name.status.error == EACCES;
    *vec_push(&record->arena, &record->names) = name;
    if (!is_answer || record->arena.failed || record->names.count > NAMES_MAX) {
        record->is_whole = false;
        return NOWHERE;
    }
    return record->names.count - 1;
}

static size_t child_of(struct lookup_record *record, size_t folder, const char *name)
{
    const struct recorded_name *names = record->names.items;
    for (size_t child = names[folder].first_child; child; child = names[child].next_sibling)
        if (equal(path_name(names[child].path), name))
            return child;
    size_t child = add_name(record, folder, path_join(&record->arena, names[folder].path, name));
    if (child == NOWHERE)
        return NOWHERE;
    record->names.items[child].next_sibling = record->names.items[folder].first_child;
    record->names.items[folder].first_child = child;
    return child;
}

/* Follows an absolute path as the kernel does. Returns where it ends, or NOWHERE. */
static size_t follow(struct lookup_record *record, struct arena *scratch, const char *path)
{
    size_t place = ROOT;
    int links = 0;
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        const char *name = arena_slice(scratch, path, strcspn(path, "/"));
        path += strcspn(path, "/");
        if (!S_ISDIR(record->names.items[place].status.mode))
            return NOWHERE;
        if (equal(name, "."))
            continue;
        size_t folder = place;
        place =
            equal(name, "..") ? record->names.items[folder].folder : child_of(record, folder, name);
        if (place == NOWHERE)
            return NOWHERE;
        if (!S_ISLNK(record->names.items[place].status.mode))
            continue;
        const char *text = path_link(scratch, AT_FDCWD, record->names.items[place].path);
        links++;
        if (!text || links > PATH_LINKS_MAX) {
            record->is_whole = false;
            return NOWHERE;
        }
        place = *text == '/' ? ROOT : folder;
        path = path_join(scratch, text, path);
    }
    return place;
}

static void note_reading(struct lookup_record *record, struct recorded_name *name,
                         enum lookup_kind kind)
{
    enum lookup_kind reading = S_ISDIR(name->status.mode) ? LOOKUP_NAMES : LOOKUP_BYTES;
    if (kind != reading || name->was_read || name->status.error)
        return;
    name->was_read = true;
    if (name->status.changed)
        return;
    if (S_ISDIR(name->status.mode))
        name->names = digest_names(AT_FDCWD, name->path);
    if (!name->names)
        record->is_whole = false;
}

/* NULL for a path from the working directory, which may be another by the time of the check. */
static const char *whole_path(struct arena *scratch, int dir, const char *path)
{
    if (*path == '/')
        return path;
    if (dir == AT_FDCWD)
        return NULL;
    const char *start = path_of_fd(scratch, dir);
    if (!start || *start != '/')
        return NULL;
    return path_join(scratch, start, path);
}

static void add_lookup(void *context, int dir, const char *path, enum lookup_kind kind)
{
    struct lookup_record *record = context;
    cleanup_arena struct arena scratch = {0};
    if (!record->is_whole)
        return;
    const char *whole = whole_path(&scratch, dir, path);
    if (!whole || kind == LOOKUP_OTHER) {
        record->is_whole = false;
        return;
    }
    size_t place = follow(record, &scratch, whole);
    if (place != NOWHERE)
        note_reading(record, &record->names.items[place], kind);
    if (scratch.failed)
        record->is_whole = false;
}

void lookup_record_begin(struct lookup_record *record)
{
    lookup_record_free(record);
    record->is_whole = true;
    (void)add_name(record, ROOT, "/");
    lookup_log_listen(add_lookup, record);
}

void lookup_record_end(struct lookup_record *record)
{
    lookup_log_listen(NULL, NULL);
    if (!record->is_whole)
        lookup_record_free(record);
}

void lookup_record_free(struct lookup_record *record)
{
    arena_free(&record->arena);
    *record = (struct lookup_record){0};
}

static bool is_same_file(const struct name_status *a, const struct name_status *b)
{
    if (a->error != b->error || a->device != b->device || a->inode != b->inode)
        return false;
    return a->mode == b->mode;
}

/* Sets *is_untouched if its time proves that nothing has happened to it. */
static bool name_holds(const struct lookup_record *record, const struct recorded_name *name,
                       int root, bool *is_untouched)
{
    const char *path = equal(name->path, "/") ? "." : name->path + 1;
    struct name_status now = read_status(root, path);
    if (!is_same_file(&name->status, &now))
        return false;
    bool has_same_owner = now.owner == name->status.owner && now.group == name->status.group;
    if (!has_same_owner && !record->has_other_ids)
        return false;
    *is_untouched = now.changed && now.changed == name->status.changed;
    if (*is_untouched)
        return true;
    /* A new link may have got the number of the old one. */
    if (S_ISLNK(now.mode))
        return false;
    if (!name->was_read)
        return true;
    return name->names && name->names == digest_names(root, path);
}

bool lookup_record_holds(const struct lookup_record *record, int root)
{
    if (!record->is_whole || !record->names.count)
        return false;
    cleanup_free bool *is_untouched = calloc(record->names.count, sizeof *is_untouched);
    if (!is_untouched)
        return false;
    for (size_t place = 0; place < record->names.count; place++) {
        const struct recorded_name *name = &record->names.items[place];
        if (name->folder > place)
            return false;
        /* A name cannot appear, and a link cannot be replaced, unless its folder changes. */
        bool is_missing_or_link = name->status.error || S_ISLNK(name->status.mode);
        if (is_missing_or_link && is_untouched[name->folder])
            continue;
        if (!name_holds(record, name, root, &is_untouched[place]))
            return false;
    }
    return true;
}

static void name_codec(struct codec *codec, void *structure)
{
    struct recorded_name *name = structure;
    codec_text(codec, &name->path);
    codec_value(codec, name->folder);
    codec_value(codec, name->status);
    codec_value(codec, name->was_read);
    codec_value(codec, name->names);
}

void lookup_record_codec(struct codec *codec, void *structure)
{
    struct lookup_record *record = structure;
    codec_vec(codec, record->names, name_codec);
    codec_value(codec, record->is_whole);
}
