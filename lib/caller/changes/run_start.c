/*
 * Marks the start of a run, and tells afterwards what the host has changed since.
 *
 * A file that the host writes or moves gets a new ctime. The files in a folder that it moves do
 * not: only that folder and its parent do, just as if a file had been added to each. The folder's
 * inode number tells the two apart.
 */
#include "caller/changes/run_start.h"

#include "caller/changes/file_clock.h"
#include "common/base/file.h"
#include "common/base/path.h"

/* Starting must not cost in proportion to the workspace, so only this much of it is read. */
enum { FOLDERS_MAX = 128, ENTRIES_MAX = 1024 };

struct folder_scan {
    struct arena *arena;
    int top;
    path_records folders;
    strings parents; /* The listed folders that may hold more folders. */
    size_t entries;
};

static void note_folder(struct folder_scan *scan, const char *path)
{
    struct stat status;
    if (fstatat(scan->top, path, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return;
    if (!S_ISDIR(status.st_mode))
        return;
    const char *fingerprint =
        arena_printf(scan->arena, "%llu %o", (unsigned long long)status.st_ino, status.st_mode);
    *vec_push(scan->arena, &scan->folders) =
        (struct path_record){.path = path, .fingerprint = fingerprint};
    /* Each subfolder adds a link. A file system that does not count them says 1. */
    if (status.st_nlink != 2)
        strings_add(scan->arena, &scan->parents, path);
}

static bool has_room(const struct folder_scan *scan)
{
    return scan->folders.count < FOLDERS_MAX && scan->entries < ENTRIES_MAX;
}

static void note_subfolders(struct folder_scan *scan, const char *path)
{
    cleanup_dir DIR *listing = dir_open(scan->top, *path ? path : ".");
    each_entry (entry, listing) {
        if (!has_room(scan))
            return;
        scan->entries++;
        if (entry_is_folder(listing, entry))
            note_folder(scan, path_join(scan->arena, path, entry->d_name));
    }
}

/* A folder that is missing from the list is only judged more strictly, so failures are harmless. */
static void list_folders(const char *workspace, struct buf *text)
{
    cleanup_arena struct arena arena = {0};
    if (!workspace)
        return;
    cleanup_fd int top = open(workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct folder_scan scan = {.arena = &arena, .top = top};
    note_folder(&scan, "");
    for (size_t i = 0; i < scan.parents.count && has_room(&scan); i++)
        note_subfolders(&scan, scan.parents.items[i]);
    if (!arena.failed)
        path_records_encode(text, &scan.folders);
}

/* Keeps the marker's time, unless it gets a new one. */
static int write_marker(const struct changes *changes, const struct buf *folders,
                        const struct timespec *time)
{
    struct stat before;
    cleanup_fd int marker = openat(changes->lock, CHANGES_RUNNING, O_WRONLY | O_CLOEXEC);
    if (marker < 0)
        return -1;
    if (fstat(marker, &before) < 0)
        return -1;
    if (folders->length && before.st_size > 0 && ftruncate(marker, 0) < 0)
        return -1;
    (void)fd_write_all(marker, folders->data, folders->length);
    if (!time)
        time = &before.st_mtim;
    return futimens(marker, (struct timespec[]){*time, *time});
}

int run_start_mark(struct changes *changes, bool distrust)
{
    /* A run that could not be recorded has left its marker, whose earlier time covers both. */
    if (mknodat(changes->lock, CHANGES_RUNNING, S_IFREG | 0600, 0) < 0) {
        if (errno == EEXIST)
            return 0;
        return -1;
    }
    if (distrust)
        return utimensat(changes->lock, CHANGES_RUNNING, (struct timespec[2]){0}, 0);
    changes->has_new_marker = true;
    return 0;
}

int run_start_note_folders(const struct changes *changes)
{
    cleanup_buf struct buf folders = {0};
    if (!changes->has_new_marker)
        return 0;
    list_folders(changes->workspace, &folders);
    return write_marker(changes, &folders, NULL);
}

void run_start_settle(const struct changes *changes)
{
    struct stat marker;
    if (fstatat(changes->lock, CHANGES_RUNNING, &marker, 0) < 0)
        return;
    /*
     * The kernel never gives a file an earlier time than it has given another, so a later ctime
     * proves that the mark is past. Since Linux 6.13 a write that follows a stat always gets one.
     */
    if (!file_clock_is_later(&marker.st_ctim, &marker.st_mtim))
        file_clock_pass(&marker.st_mtim);
}

int run_start_load(struct arena *arena, const struct changes *changes, struct run_start *start)
{
    struct stat marker;
    *start = (struct run_start){0};
    if (fstatat(changes->lock, CHANGES_RUNNING, &marker, 0) < 0) {
        if (errno == ENOENT)
            return 0;
        return -1;
    }
    start->time = marker.st_mtim;
    return path_records_load(arena, changes->lock, CHANGES_RUNNING, &start->folders);
}

/* Gives the time of a write at this moment, and leaves the marker's own time as it is. */
static int read_file_clock(const struct changes *changes, struct timespec *time)
{
    static const struct timespec only_access[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    struct stat marker;
    if (utimensat(changes->lock, CHANGES_RUNNING, only_access, 0) < 0)
        return -1;
    if (fstatat(changes->lock, CHANGES_RUNNING, &marker, 0) < 0)
        return -1;
    *time = marker.st_ctim;
    return 0;
}

/* Moving a folder, or changing its mode or its names, gives it a new ctime. */
static bool folders_have_changed(const struct run_start *start, const char *workspace)
{
    if (!workspace)
        return false;
    cleanup_fd int top = open(workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    each (folder, start->folders) {
        struct stat status;
        if (fstatat(top, folder->path, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
            return true;
        if (run_start_precedes(start, &status))
            return true;
    }
    return !start->folders.count;
}

int run_start_prepare(const struct changes *changes, struct run_renewal *renewal)
{
    cleanup_arena struct arena arena = {0};
    struct run_start start;
    struct timespec afterwards;
    if (run_start_load(&arena, changes, &start) < 0)
        return -1;
    if (read_file_clock(changes, &renewal->time) < 0)
        return -1;
    if (read_file_clock(changes, &afterwards) < 0)
        return -1;
    if (folders_have_changed(&start, changes->workspace))
        list_folders(changes->workspace, &renewal->folders);
    /* As in run_start_settle. */
    if (!file_clock_is_later(&afterwards, &renewal->time))
        file_clock_pass(&renewal->time);
    return 0;
}

int run_start_renew(const struct changes *changes, const struct run_renewal *renewal)
{
    return write_marker(changes, &renewal->folders, &renewal->time);
}

bool run_start_precedes(const struct run_start *start, const struct stat *status)
{
    /* Some file systems keep only whole seconds. */
    if (status->st_ctim.tv_nsec == 0)
        return status->st_ctim.tv_sec >= start->time.tv_sec;
    return file_clock_is_later(&status->st_ctim, &start->time);
}

enum location run_start_locate(const struct run_start *start, const char *path,
                               const struct stat *status)
{
    const char *known = path_records_find(&start->folders, path);
    if (known) {
        if (S_ISDIR(status->st_mode) && strtoull(known, NULL, 10) == status->st_ino)
            return LOCATION_SAME;
        return LOCATION_REPLACED;
    }
    /* The workspace's parent is not looked at, so the workspace's own time would prove nothing. */
    if (!*path)
        return LOCATION_SAME;
    if (S_ISDIR(status->st_mode) && run_start_precedes(start, status))
        return LOCATION_UNSURE;
    return LOCATION_SAME;
}

mode_t run_start_folder_mode(const struct run_start *start, const char *path)
{
    const char *known = path_records_find(&start->folders, path);
    if (!known)
        return 0;
    return (mode_t)strtoul(strchrnul(known, ' '), NULL, 8);
}
