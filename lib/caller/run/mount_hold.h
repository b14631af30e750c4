/*
 * Keeps the mount of a pool's cow workspace from one command to the next, so that spares can wait
 * with it. Only a pool that is being filled does this. A thread ends the hold, and with it the
 * spares, as soon as anybody else wants the changes folder: caller/changes/idle_holder.h.
 */
#pragma once

#include "caller/run/shared_overlay.h"

#include <stdatomic.h>

struct mount_hold {
    atomic_bool is_wanted;
    atomic_bool is_active; /* It is cleared only under `lock`. */

    pthread_mutex_t control; /* For beginning and ending it, and for these two. */
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock; /* For the rest, and held while a spare is made. */
    int fifo;
    struct overlay_user user;
};

/* clang-format off */
#define MOUNT_HOLD_NONE \
    {.control = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER, .fifo = -1}
/* clang-format on */

/* Holds the mount that a sandbox of the pool has now, if that is wanted. Failing costs only time.
 */
void mount_hold_begin(sbx_pool *pool);
/* Ends the hold and its spares, and waits for that. */
void mount_hold_end(sbx_pool *pool);
/* The same, if the host has replaced the workspace or the changes folder under the mount. */
void mount_hold_end_if_stale(sbx_pool *pool);
