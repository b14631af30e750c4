/* A pool: a resolved policy, and what all of its sandboxes share. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "caller/report/learning.h"
#include "caller/report/records.h"
#include "caller/run/keeper_process.h"
#include "caller/run/links.h"
#include "caller/run/mount_hold.h"
#include "caller/run/shared_caches.h"
#include "caller/run/shared_overlay.h"

#include <pthread.h>
#include <stdatomic.h>

/* The policy of a live pool after a grant. Sandboxes may use it for as long as the pool lasts. */
struct widened_policy {
    struct widened_policy *older;
    struct arena arena;
    struct resolved_policy resolved;
    struct plan sample;
    bool borrows; /* Its index and its image are those of an older policy. */
};

/* The caller, each session and each sandbox hold a reference. */
struct sbx_pool {
    atomic_size_t references;
    struct arena arena;
    struct resolved_policy resolved;
    struct plan sample; /* For describing the policy. Only sbx_pool_new makes one. */
    struct records records;
    struct learning learning;
    struct shared_overlay overlay;
    struct mount_hold hold;
    struct shared_caches caches;
    sbx_pool *elder;    /* Whose variables, secrets and links it uses, with a reference; or NULL. */
    int executable;     /* The keeper's. */
    int payload;        /* What a guest kernel starts first, or -1. */
    VEC(int) published; /* The listening sockets of --publish. */
    const char *proxy_url, *proxy_exceptions;
    struct links *links;                      /* NULL unless it is live. */
    _Atomic(struct widened_policy *) widened; /* The newest, or NULL. */
    atomic_bool swept; /* A keeper was told to remove what killed keepers left behind. */

    pthread_mutex_t lock;   /* For what follows. */
    struct sandbox *spares; /* Made ahead of time; the oldest first. */
    int mount_table;        /* The host's, to learn when it changes. */
};

/* What the next sandbox is made from. It differs from `resolved` only in what grants can change. */
static inline const struct resolved_policy *pool_newest(const sbx_pool *pool)
{
    const struct widened_policy *widened = pool->widened;
    return widened ? &widened->resolved : &pool->resolved;
}

static inline const struct plan *pool_sample(const sbx_pool *pool)
{
    const struct widened_policy *widened = pool->widened;
    return widened ? &widened->sample : &pool->sample;
}

/*
 * Resolves a policy. If `first` is not NULL, it also starts a keeper there, and leaves the copy of
 * /etc unchecked. *pool may be set even on failure, so that the failure can be written to its
 * records; release it in either case.
 */
int pool_create(const sbx_policy *policy, sbx_pool **pool, struct keeper_process *first,
                sbx_error **err);
/* The same, but with the variables and secrets of `elder`, whose files may have been pipes. */
int pool_create_beside(const sbx_policy *policy, sbx_pool *elder, sbx_pool **pool, sbx_error **err);
/* Makes the sample, and what else a pool needs to serve many sandboxes. */
int pool_complete(sbx_pool *pool, sbx_error **err);
/* Refuses the options that only sbx_live_start and sbx_live_serve can honour. */
int pool_check_not_live(const sbx_pool *pool, sbx_error **err);
/* Refuses the caller's proxy if it is bad. */
int pool_check_proxy(const sbx_pool *pool, sbx_error **err);
/* Frees it alone, and not the older ones. */
void widened_policy_free(struct widened_policy *widened);
/* Drops a reference. The last one frees the pool. */
void pool_release(sbx_pool *pool);
