/* Tells by lstat alone whether files have changed. */
#include "common/protect/witnesses.h"

#include <time.h>

#define NANOSECONDS UINT64_C(1000000000)
/* FAT rounds to two seconds, and exFAT to a hundredth. */
#define WHOLE_SECONDS_MARGIN (2 * NANOSECONDS)
#define HUNDREDTH (NANOSECONDS / 100)

uint64_t file_time(struct timespec time)
{
    return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

uint64_t file_time_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return file_time(now);
}

bool file_time_is_past(struct timespec changed)
{
    uint64_t time = file_time(changed);
    if (changed.tv_nsec == 0)
        time += WHOLE_SECONDS_MARGIN;
    else if (time % HUNDREDTH == 0)
        time += HUNDREDTH;
    return time < file_time_now();
}

void witnesses_add(struct arena *arena, struct witnesses *witnesses, int dir, const char *path,
                   const struct stat *status)
{
    struct witness witness = {.dir = dir, .path = path};
    if (status) {
        witness.inode = status->st_ino;
        witness.mode = status->st_mode;
        witness.size = status->st_size;
        witness.changed = status->st_ctim;
    }
    *vec_push(arena, &witnesses->list) = witness;
    if (arena->failed || !file_time_is_past(witness.changed))
        witnesses->are_reliable = false;
}

void witnesses_add_mappable(struct arena *arena, struct witnesses *witnesses, int dir,
                            const char *path, const struct stat *status)
{
    witnesses_add(arena, witnesses, dir, path, status);
    if (!status || !S_ISREG(status->st_mode) || arena->failed)
        return;
    witnesses->list.items[witnesses->list.count - 1].accessed = file_time(status->st_atim);
    if (!file_time_is_past(status->st_atim))
        witnesses->are_reliable = false;
}

static bool means_missing(int code)
{
    return code == ENOENT || code == ENOTDIR || code == EACCES;
}

void witnesses_look(struct arena *arena, struct witnesses *witnesses, int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        witnesses_add(arena, witnesses, dir, path, &status);
    else if (means_missing(errno))
        witnesses_add(arena, witnesses, dir, path, NULL);
    else if (errno != ENAMETOOLONG && errno != ELOOP)
        witnesses->are_reliable = false;
}

bool witness_holds(const struct witness *witness)
{
    struct stat status;
    if (fstatat(witness->dir, witness->path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return !witness->mode && means_missing(errno);
    if (status.st_ino != witness->inode || status.st_mode != witness->mode)
        return false;
    if (witness->accessed && file_time(status.st_atim) != witness->accessed)
        return false;
    return status.st_size == witness->size &&
           file_time(status.st_ctim) == file_time(witness->changed);
}

bool witnesses_hold(const struct witnesses *witnesses)
{
    if (!witnesses->are_reliable)
        return false;
    each (witness, witnesses->list)
        if (!witness_holds(witness))
            return false;
    return true;
}

bool witnesses_hold_if_unwatched(const struct witnesses *witnesses)
{
    if (!witnesses->are_reliable)
        return false;
    each (witness, witnesses->list)
        if (!witness->is_watched && !witness_holds(witness))
            return false;
    return true;
}
