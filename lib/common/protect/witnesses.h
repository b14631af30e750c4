/* The status of each file that a result was read from. While none changes, the result holds. */
#pragma once

#include "common/base/arena.h"

struct witness {
    int dir;
    const char *path;
    ino_t inode;
    mode_t mode; /* 0 if the file was missing. */
    off_t size;
    struct timespec changed;
    uint64_t accessed; /* As a file time, or 0 if it does not count. */
    bool is_watched;   /* Its owner would have heard of a change. */
};

/* All zero holds nothing. Begin with witnesses_begin. */
struct witnesses {
    VEC(struct witness) list;
    bool are_reliable;
    bool were_offered; /* To a watch, which has taken those that it could. */
};

static inline void witnesses_begin(struct witnesses *witnesses)
{
    *witnesses = (struct witnesses){.are_reliable = true};
}

/* Call it before the file is read. `status` is what lstat gave, or NULL for a missing file. */
void witnesses_add(struct arena *arena, struct witnesses *witnesses, int dir, const char *path,
                   const struct stat *status);
/*
 * The same for a file on a tmpfs with strict access times. A write through a mapping may change
 * none of its other times, but making the mapping counts as an access.
 */
void witnesses_add_mappable(struct arena *arena, struct witnesses *witnesses, int dir,
                            const char *path, const struct stat *status);
/* As witnesses_add, with a look of its own. */
void witnesses_look(struct arena *arena, struct witnesses *witnesses, int dir, const char *path);
bool witness_holds(const struct witness *witness);
bool witnesses_hold(const struct witnesses *witnesses);
/* The same, for an owner whose watch has reported nothing. */
bool witnesses_hold_if_unwatched(const struct witnesses *witnesses);

/* File times come from a coarse clock. These are in nanoseconds. */
uint64_t file_time_now(void);
uint64_t file_time(struct timespec time);
/* Whether any later change to the file will give it another change time. */
bool file_time_is_past(struct timespec changed);
