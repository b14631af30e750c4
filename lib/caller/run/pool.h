/* A pool, and the sandboxes that are made from it. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "caller/report/records.h"
#include "caller/run/keeper_process.h"
#include "caller/run/shared_overlay.h"
#include "caller/run/sources.h"

#include <pthread.h>
#include <stdatomic.h>

struct sbx_pool {
    atomic_size_t references;
    struct arena arena;
    struct resolved_policy resolved;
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

/* What the last script of a session left. All zero is the state before the first. */
struct shell_state {
    char *directory;     /* To free. */
    const char *exports; /* Shell text, in the same memory. */
};

struct sandbox {
    atomic_size_t references;
    sbx_pool *pool;
    struct arena arena;
    struct plan plan;
    struct keeper_process keeper;
    bool uses_overlay;
    source_list sources; /* Of a session. */
    struct sandbox *next_spare;
    struct buf fingerprint; /* Of the host as a spare was made from it. */

    pthread_mutex_t lock; /* For what follows, and in a session for the keeper's channel. */
    bool hung_up;
    struct shell_state shell;
};

/* pool.c. *pool may be set even on failure, so that the failure can be recorded in it. */
int pool_create(const sbx_policy *policy, sbx_pool **pool, struct keeper_process *first,
                sbx_error **err);

void pool_release(sbx_pool *pool);

/* spares.c: a waiting sandbox that is as good as a new one, or NULL. */
struct sandbox *spares_take(sbx_pool *pool);

/* sandbox_handle.c. `keeper` is one that was started ahead, or NULL. */
struct sandbox *sandbox_create(sbx_pool *pool, enum sandbox_use use, struct keeper_process *keeper,
                               sbx_error **err);
/* Sends a message to the keeper. Returns 1 if some of it is still queued, for sandbox_flush. */
int sandbox_post(struct sandbox *sandbox, const struct outgoing *message);
/* Waits until the queue is sent. If it cannot be, the sandbox is ended. */
void sandbox_flush(struct sandbox *sandbox);
/* As channel_receive, from the keeper. */
int sandbox_receive(struct sandbox *sandbox, struct message *message);
/* The error for a keeper that no longer listens, from what it said or else errno. Returns -1. */
int sandbox_unreachable(struct sandbox *sandbox, sbx_error **err);
/* Tells the keeper to end it, and does not wait. */
void sandbox_hang_up(struct sandbox *sandbox);
/* Ends it and waits. What must be said of a cow workspace's changes is added to `result`. */
void sandbox_dismiss(struct sandbox *sandbox, struct arena *arena, struct result *result);
void sandbox_release(struct sandbox *sandbox);
