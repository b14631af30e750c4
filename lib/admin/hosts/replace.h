/* Replaces a file that may hold secrets, so that nobody can read it who could not before. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

struct permissions {
    mode_t mode;
    uid_t uid;
    gid_t gid;
    const void *acl; /* As the kernel gave it, or NULL. */
    size_t acl_size;
};

/* Both return -1 and leave errno. */
int permissions_read(struct arena *arena, const char *path, struct permissions *permissions);
/* Writes all of `text` or nothing. Without `permissions`, only the caller can read the file. */
int replace_as(const char *path, const struct buf *text, const struct permissions *permissions);
