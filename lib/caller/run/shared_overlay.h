/* The live mount of a cow workspace, which exists while any sandbox of a pool uses it. */
#pragma once

#include "caller/changes/changes.h"
#include "caller/plan/resolved_policy.h"
#include "common/base/channel.h"
#include "common/wire/messages.h"

#include <pthread.h>

struct shared_overlay {
    pthread_mutex_t lock; /* For the rest. */
    size_t users;
    struct changes changes;
    int namespaces[2];
    size_t namespace_count;
};

#define SHARED_OVERLAY_NONE                                                                        \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

/*
 * Gives the mount to a sandbox's keeper, after making it if there is none. `executable` is the
 * keeper's. Any thread may join and leave, and both may take time in proportion to the changes.
 */
int overlay_join(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                 int executable, struct channel *keeper, sbx_error **err);
/* The last to leave records the changes, and gets the notes on them in its `result`. */
void overlay_leave(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                   struct arena *arena, struct result *result);
