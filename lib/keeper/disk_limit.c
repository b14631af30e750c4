/*
 * Ends a command whose writes take the layers past --disk-limit. An ordinary user has no quota to
 * set, so the keeper watches the room on their disk, which is cheap. When that has shrunk by
 * enough, for whatever reason, it adds up what the layers hold. The host may free room as fast as a
 * command fills it, so it also does that whenever there has been time to reach the limit.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/keeper.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#define TICK (20 * MILLISECOND)
/* The time that a command's processes have to die, before further growth is somebody else's. */
#define SETTLING (100 * MILLISECOND)
/* No disk takes more in a millisecond. */
#define FASTEST_WRITING (4 * MIB)
/* Measuring takes at most one part in so many of a CPU: when the room has shrunk, and otherwise. */
enum { COST_FACTOR = 2, ROUTINE_COST_FACTOR = 20 };

static uint64_t room_on_disk(int folder)
{
    struct statvfs disk;
    if (fstatvfs(folder, &disk) < 0)
        return 0;
    return (uint64_t)disk.f_bfree * disk.f_frsize;
}

static void take_measurement(struct disk_watch *disk, uint64_t used, uint64_t room, uint64_t cost)
{
    uint64_t left = disk->tolerated - smaller(used, disk->tolerated);
    uint64_t time_to_fill = smaller(left / FASTEST_WRITING, 3600 * 1000) * MILLISECOND;
    disk->used = used;
    disk->room = room;
    disk->next_look = clock_now() + larger(TICK, cost * COST_FACTOR);
    disk->next_measurement = disk->next_look + time_to_fill + cost * ROUTINE_COST_FACTOR;
}

void disk_limit_begin(struct keeper *keeper, const struct disk_use *use)
{
    struct disk_watch *disk = &keeper->disk;
    if (disk->folder < 0 || !use->limit)
        return;
    *disk = (struct disk_watch){.folder = disk->folder, .tolerated = use->limit};
    if (use->used > use->limit)
        disk->tolerated = use->used + DISK_LIMIT_SLACK;
    take_measurement(disk, use->used, room_on_disk(disk->folder), 0);
}

void disk_limit_watch(const struct keeper *keeper, struct watch *watch)
{
    if (keeper->disk.tolerated && keeper->state < SANDBOX_DYING)
        watch_until(watch, keeper->disk.next_look);
}

struct measurement {
    struct arena arena;
    uint64_t bytes;
    bool is_partial; /* A command has made a folder that the keeper cannot read. */
};

static void add_folder(struct measurement *sum, int top, const char *path, strings *folders)
{
    cleanup_fd int folder = open_beneath(top, path, O_PATH | O_DIRECTORY);
    cleanup_dir DIR *listing = NULL;
    if (folder >= 0)
        listing = dir_open(folder, ".");
    if (!listing && errno != ENOENT && errno != ENOTDIR)
        sum->is_partial = true;
    each_entry (entry, listing) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        sum->bytes += layer_disk_bytes(&status);
        if (S_ISDIR(status.st_mode))
            *vec_push(&sum->arena, folders) = path_join(&sum->arena, path, entry->d_name);
    }
}

/* A file that is removed while it is open keeps its room, and no folder shows it. */
static void add_removed_files(struct measurement *sum, pid_t pid, strings *counted)
{
    cleanup_dir DIR *descriptors =
        dir_open(AT_FDCWD, arena_printf(&sum->arena, "/proc/%d/fd", pid));
    each_entry (entry, descriptors) {
        struct stat status;
        struct statfs system;
        if (fstatat(dirfd(descriptors), entry->d_name, &status, 0) < 0)
            continue;
        if (!S_ISREG(status.st_mode) || status.st_nlink > 0)
            continue;
        const char *link = arena_printf(&sum->arena, "/proc/%d/fd/%s", pid, entry->d_name);
        if (statfs(link, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC)
            continue;
        const char *inode = arena_printf(&sum->arena, "%llu", (unsigned long long)status.st_ino);
        if (strings_have(counted, inode))
            continue;
        *vec_push(&sum->arena, counted) = inode;
        sum->bytes += layer_disk_bytes(&status);
    }
}

/* `at_most` is what the shrinking of the disk's room would explain. */
static uint64_t measure(const struct keeper *keeper, uint64_t at_most)
{
    struct measurement sum = {0};
    strings folders = {0};
    strings counted = {0};
    each_layer (kind)
        *vec_push(&sum.arena, &folders) = layer_names(kind).upper;
    for (size_t i = 0; i < folders.count && !sum.arena.failed; i++)
        add_folder(&sum, keeper->disk.folder, folders.items[i], &folders);
    process_list processes = limiter_processes(&keeper->limiter, &sum.arena);
    each (process, processes)
        add_removed_files(&sum, process->pid, &counted);
    bool is_partial = sum.is_partial || sum.arena.failed;
    arena_free(&sum.arena);
    if (is_partial)
        return larger(sum.bytes, at_most);
    return sum.bytes;
}

/*
 * It cannot be known who wrote. The newest command is the likeliest, and the next follows if the
 * layers go on growing. With none running, the writer may be in another sandbox, whose keeper gets
 * one turn to end it.
 */
static void end_a_writer(struct keeper *keeper)
{
    static const char message[] = "the changes went past --disk-limit";
    struct run *run = run_find(keeper, 0);
    keeper->disk.is_settling = true;
    keeper->disk.next_look = clock_now() + SETTLING;
    if (run) {
        run->result.limits_hit |= SBX_LIMIT_DISK;
        run_end(keeper, run, SBX_SIGNALED, message);
    } else if (keeper->disk.was_over) {
        error_set(&keeper->failure, EDQUOT, "%s, so the session was ended", message);
        sandbox_end(keeper, SBX_CANCELLED, message);
    } else {
        keeper->disk.was_over = true;
    }
}

void disk_limit_step(struct keeper *keeper)
{
    struct disk_watch *disk = &keeper->disk;
    uint64_t began = clock_now();
    if (!disk->tolerated || keeper->state >= SANDBOX_DYING || began < disk->next_look)
        return;
    uint64_t room = room_on_disk(disk->folder);
    uint64_t at_most = disk->used + (disk->room - smaller(room, disk->room));
    bool is_due = disk->is_settling || began >= disk->next_measurement;
    disk->next_look = began + TICK;
    if (at_most <= disk->tolerated && !is_due)
        return;
    if (!sandbox_has_processes(keeper)) {
        disk->tolerated = 0;
        return;
    }
    uint64_t used = measure(keeper, at_most);
    if (disk->is_settling)
        disk->tolerated = larger(disk->tolerated, used + DISK_LIMIT_SLACK);
    disk->is_settling = false;
    take_measurement(disk, used, room, clock_now() - began);
    if (used > disk->tolerated)
        end_a_writer(keeper);
}
