/*
 * Package caches that all the sandboxes of a pool share.
 *
 * They lie in one tmpfs, over the host's own cache where there is one. It is mounted in namespaces
 * that no process is in, so it is gone with the pool and its sandboxes, however they end.
 */
#pragma once

#include "common/base/buf.h"
#include "common/wire/messages.h"

#include <pthread.h>

struct shared_caches {
    pthread_mutex_t lock;
    int memory; /* The tmpfs, or -1 if nothing is mounted. */
    int namespaces[2];
    size_t namespace_count;
    struct buf fingerprint; /* Of the caches that were mounted. */
};

#define SHARED_CACHES_NONE ((struct shared_caches){.lock = PTHREAD_MUTEX_INITIALIZER, .memory = -1})

/*
 * Gives `keeper` the lasting caches of `plan`, if it has any. It must have had no other message.
 * With a NULL `keeper`, they are only mounted. `executable` is the keeper's.
 */
int shared_caches_join(struct shared_caches *caches, const struct plan *plan, int executable,
                       struct channel *keeper, sbx_error **err);
void shared_caches_close(struct shared_caches *caches);
