/* The layers of a changes folder, and the names of their folders: caller/changes/changes.h. */
#pragma once

#include "common/base/base.h"

enum layer_kind { LAYER_WORKSPACE, LAYER_ROOT, LAYER_COUNT };

struct layer_names {
    const char *upper, *work, *lower, *merged;
};

/* Below the root lies one more layer, with the mount points that a sandbox needs. */
#define ROOT_EXTRA_LAYER "root-extra"

static inline struct layer_names layer_names(enum layer_kind kind)
{
    if (kind == LAYER_ROOT)
        return (struct layer_names){"root-upper", "root-work", "root-lower", "root-merged"};
    return (struct layer_names){"upper", "work", "lower", "merged"};
}

/* What an entry counts for against the disk limit. Even an empty file takes an inode. */
static inline uint64_t layer_disk_bytes(const struct stat *status)
{
    const uint64_t block = 512;
    if (S_ISCHR(status->st_mode))
        return 0;
    return larger((uint64_t)status->st_blocks, 1) * block;
}

/* What a command may still add to layers that are over their limit, such as git's index. */
#define DISK_LIMIT_SLACK MIB

#define each_layer(kind) for (enum layer_kind kind = LAYER_WORKSPACE; kind < LAYER_COUNT; kind++)
