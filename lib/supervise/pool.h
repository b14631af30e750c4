/* A pool, and the sandboxes that are made from it. */
#pragma once

#include "plan/basis.h"
#include "report/records.h"
#include "supervise/keeper_process.h"
#include "workspace/overlay.h"

#include <pthread.h>
#include <stdatomic.h>

struct sbx_pool {
    atomic_size_t references;
    struct arena arena;
    struct basis basis;
    struct plan sample; /* For describing it. Only sbx_pool_new makes one. */
    struct records records;
    struct shared_overlay overlay;
    int executable;
    int payload; /* What a guest kernel starts first, or -1. */
    VEC(int) published;
    const char *proxy_url, *proxy_exceptions;
    atomic_bool swept;

    pthread_mutex_t lock;   /* For what follows. */
    struct sandbox *spares; /* Made ahead of time; the oldest first. */
    int mount_table;        /* The host's, to learn when it changes. */
};

struct sandbox {
    atomic_size_t references;
    sbx_pool *pool;
    struct arena arena;
    struct plan plan;
    struct keeper_process keeper;
    bool uses_overlay;
    struct sandbox *next_spare;
    struct buf fingerprint; /* Of the host as a spare was made from it. */

    pthread_mutex_t lock;   /* For what follows. */
    struct buf shell_state; /* What the last script of a session left, as shell text. */
};

/* pool.c. *pool may be set even on failure, so that the failure can be recorded in it. */
int pool_create(const sbx_policy *policy, sbx_pool **pool, struct keeper_process *first,
                sbx_error **err);

void pool_release(sbx_pool *pool);

/* spares.c: a waiting sandbox that is as good as a new one, or NULL. */
struct sandbox *spares_take(sbx_pool *pool);
void spares_drop(sbx_pool *pool);

/* sandbox.c. `keeper` is one that was started ahead, or NULL. */
struct sandbox *sandbox_create(sbx_pool *pool, enum sandbox_use use, struct keeper_process *keeper,
                               sbx_error **err);
/* Ends it and waits. What must be said of a cow workspace's changes is added to `result`. */
void sandbox_dismiss(struct sandbox *sandbox, struct arena *arena, struct result *result);
void sandbox_release(struct sandbox *sandbox);
