/*
 * Keeps a copy of what the root shows of /etc, so that a sandbox needs one mount for all of it.
 *
 * It is a cache, in the user's folder under /var/tmp: "etc-1-ID/files" has the files, and
 * "etc-1-ID/sources" lists what they were made from. It is updated in place, as /etc itself is.
 */
#pragma once

#include "common/base/arena.h"

struct etc_copy {
    const char *files;    /* NULL if there is no copy. */
    const char *obstacle; /* Then why. */
    strings outside;      /* The system's programs that are links to somewhere outside the root. */
    bool is_unchecked;    /* It has not been compared with the host yet. */
};

/* Finds the copy, and brings it up to date. It takes one lstat for each file if it is already. */
struct etc_copy etc_copy_open(struct arena *arena);
/* The same, but a recent copy is left unchecked. No command may run on it before the next call. */
struct etc_copy etc_copy_open_unchecked(struct arena *arena);
bool etc_copy_is_current(const struct etc_copy *copy);
