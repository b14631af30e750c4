/*
 * Removes or replaces a protected file for a command. The kernel refuses both while a stand-in is
 * mounted on it, but takes the mount off when the file is removed from outside.
 */
#include "common/base/file.h"
#include "keeper/network/network_hooks.h"
#include "keeper/protect/protect_parts.h"

#include <linux/openat2.h>

static int refuse(struct protector *protector, const struct watched *file)
{
    news_loss(protector,
              "%s is protected and git has no copy of all of it, so a command can change it, but "
              "not remove or rename it (do that on the host, or use --unprotect)",
              news_path(protector, file->path));
    index_watch_add(protector, file->path);
    return EBUSY;
}

/* Commands have not seen the host's version, so they cannot mean to remove it. */
static int refuse_for_conflict(struct protector *protector, const struct watched *file)
{
    news_loss(protector,
              "%s has changed on the host since its pending change, so a command cannot remove or "
              "replace it (on the host: sbx-ctl diff, then apply --force or discard)",
              news_path(protector, file->path));
    return EBUSY;
}

static int read_host(const struct watched *file, struct arena *arena, snapshot *disk)
{
    struct snapshot_reader reader = {
        .arena = arena, .entries_left = SNAPSHOT_ENTRIES_MAX, .bytes_left = SNAPSHOT_BYTES_MAX};
    return snapshot_read(&reader, AT_FDCWD, file->path, disk);
}

/* Returns 0 or an errno. The file's pending changes end with it. */
static int take_off_host(struct protector *protector, struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    struct pending_store *store = &file->project->store;
    snapshot disk;
    if (file->has_conflict)
        return refuse_for_conflict(protector, file);
    if (read_host(file, &arena, &disk) < 0)
        return errno;
    /* The person has changed it since the look. */
    if (!snapshots_equal(&disk, &file->trusted) && !store_is_placeholder(store, file->path, &disk))
        return EBUSY;
    if (file->kind == PROTECTED_FILE)
        store_approve(store, file->path, &file->trusted);
    if (snapshot_write(AT_FDCWD, file->path, &disk, &(snapshot){0}, WRITE_WHOLE) < 0)
        return errno;
    store_set_changes(store, file->path, &(pending_list){0});
    store_set_mark(store, (struct host_mark){file->path, ""}, false);
    (void)store_save(store);
    watched_identify(protector, file);
    stand_in_drop(protector, file);
    watched_keep(file, &(snapshot){0}, &(snapshot){0}, NULL);
    file->has_pending = false;
    file->was_guarded = false;
    journal_update(protector, file->project);
    return 0;
}

static bool is_folder_inside(const struct watched *file)
{
    return file->shown.count && S_ISDIR(file->shown.items[0].mode);
}

int removal_unlink(struct protector *protector, struct watched *file, bool as_folder)
{
    if (as_folder != is_folder_inside(file))
        return CALL_CONTINUES;
    if (file->shown.count > 1)
        return ENOTEMPTY;
    if (!verdicts_allow_removal(protector, file))
        return refuse(protector, file);
    return take_off_host(protector, file);
}

/* What was in the stand-in is then a new, exposed file, which the next look checks. */
int removal_release(struct protector *protector, struct watched *file)
{
    cleanup_arena struct arena arena = {0};
    snapshot content = snapshot_copy(&arena, &file->shown);
    if (arena.failed)
        return ENOMEM;
    if (!verdicts_allow_removal(protector, file))
        return refuse(protector, file);
    int code = take_off_host(protector, file);
    if (code != 0)
        return code;
    if (snapshot_write(AT_FDCWD, file->path, &(snapshot){0}, &content, WRITE_WHOLE) < 0)
        return errno;
    return CALL_CONTINUES;
}

/* A mount there is a mask, or another guard. */
static int read_source(int folder, const char *name, struct arena *arena, struct file_entry *entry)
{
    cleanup_buf struct buf content = {0};
    struct stat status;
    cleanup_fd int fd = open_resolved(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
                                      RESOLVE_NO_XDEV | RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return fail_with(ELOOP);
    if (fd_read_all(fd, &content, SNAPSHOT_BYTES_MAX) < 0)
        return -1;
    *entry = (struct file_entry){.path = "",
                                 .mode = status.st_mode,
                                 .data = arena_slice(arena, buf_text(&content), content.length),
                                 .size = content.length,
                                 .modified = status.st_mtim};
    if (arena->failed)
        return fail_with(ENOMEM);
    return 0;
}

/* For a link or a folder, which cannot be copied into a file's stand-in. */
static int make_way(struct protector *protector, struct watched *file)
{
    if (file->shown.count > 1)
        return ENOTEMPTY;
    return removal_release(protector, file);
}

int removal_replace(struct protector *protector, struct watched *file, int folder, const char *name)
{
    cleanup_arena struct arena arena = {0};
    struct file_entry source;
    if (!file->shown.count || !S_ISREG(file->shown.items[0].mode))
        return make_way(protector, file);
    if (read_source(folder, name, &arena, &source) < 0) {
        if (errno == ELOOP)
            return make_way(protector, file);
        return errno == EXDEV ? EBUSY : errno;
    }
    if (stand_in_write(protector, file, &file->shown, &(snapshot){&source, 1}) < 0)
        return errno;
    file->witnesses.are_reliable = false;
    /* The source may be git's lock on the file, so it goes only after the host has the change. */
    if (settle(protector, file, NULL) < 0)
        return EIO;
    if (unlinkat(folder, name, 0) < 0)
        return errno;
    return 0;
}
