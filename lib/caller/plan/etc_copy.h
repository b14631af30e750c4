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
};

/* Finds the copy, and brings it up to date. It takes one lstat for each file if it is already. */
struct etc_copy etc_copy_open(struct arena *arena);
