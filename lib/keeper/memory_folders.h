/*
 * Files in a tmpfs count as memory, and no kill frees them. Once they fill a session's limit, not
 * even `rm` could run. So the folders are then frozen at about their present size, and commands get
 * a reserve above the limit, until enough is removed.
 */
#pragma once

#include "keeper/limits/limiter.h"

/* GNU rm holds up to 100,000 names of a folder at a time, which takes about 30 MiB. */
#define MEMORY_RESERVE (40 * MIB)

struct folder_size {
    uint64_t bytes, inodes;
};

struct memory_folders {
    struct limiter *limiter;
    const int *namespaces; /* User and mount. */
    bool frozen;
    VEC(struct folder_size) planned; /* For each of the limiter's folders, once they were frozen. */
};

/* The descriptor of a mount that is in memory, or -1. */
int memory_folder_of(const struct limiter *limiter, const struct mount *wanted);
/* Freezes or thaws, as the files now require. For a command's start and end, and after a kill. */
void memory_folders_review(struct memory_folders *folders);
/* Thaws in the middle of a command, if there is room for what it may have taken of the reserve. */
void memory_folders_thaw_early(struct memory_folders *folders);
/* Records which folders are full, or have taken the memory. */
void memory_folders_report(const struct memory_folders *folders, struct arena *arena,
                           struct result *result);
