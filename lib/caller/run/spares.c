/*
 * Makes sandboxes ahead of time, and throws away those that the host has changed under.
 *
 * Files reach a sandbox through live mounts, and its guards are laid when its command arrives. What
 * can go stale is the mounts themselves: so a spare is used only if planning it again gives the
 * same plan, each source is still the same file, and the host's table of mounts has not changed.
 */
#include "caller/run/spares.h"

#include "common/base/watch.h"

/* A plan that shows only the system follows from the names in / and /etc alone. */
static bool shows_more_than_system(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (mount->flags & MOUNT_CALLERS)
            return true;
    return plan->host_network;
}

static bool can_have_spares(const sbx_pool *pool)
{
    /* With no command in it, a spare would hold the lock on the changes, or accept connections. */
    if (pool->resolved.changes || pool->published.count)
        return false;
    if (!resolved_tier(&pool->resolved)->has_mounts)
        return false;
    /* Inside gVisor, the keeper cannot enter a user namespace to lay the guards from outside. */
    if (pool->sample.kernel.old_mount_api && shows_more_than_system(pool_sample(pool)))
        return false;
    return pool->mount_table >= 0;
}

static void add_change_time(struct buf *fingerprint, const char *folder)
{
    struct stat status = {0};
    (void)stat(folder, &status);
    buf_add(fingerprint, &status.st_ctim, sizeof status.st_ctim);
}

static void add_source_identity(struct buf *fingerprint, const struct mount *mount)
{
    struct stat status;
    if (!mount->source || (mount->flags & MOUNT_DEVICE))
        return;
    if (stat(mount->source, &status) < 0)
        return;
    uint64_t identity[] = {status.st_dev, status.st_ino, status.st_uid, status.st_gid};
    buf_add(fingerprint, identity, sizeof identity);
}

static void take_fingerprint(struct plan plan, struct buf *fingerprint)
{
    /* Which sandbox sweeps says nothing about the host. */
    plan.sweep = false;
    if (shows_more_than_system(&plan))
        plan_codec(&(struct codec){.out = fingerprint}, &plan);
    add_change_time(fingerprint, "/");
    add_change_time(fingerprint, "/etc");
    each (mount, plan.mounts)
        add_source_identity(fingerprint, mount);
}

static bool same_fingerprint(const struct buf *a, const struct buf *b)
{
    if (a->failed || b->failed)
        return false;
    return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

static bool is_current(const struct sandbox *spare)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf now = {0};
    const struct resolved_policy *resolved = spare->resolved;
    struct plan plan = spare->plan;
    if (resolved != pool_newest(spare->pool))
        return false;
    /* A keeper speaks unasked only to say that its sandbox has failed. */
    if (fd_ready(spare->keeper.channel.fd, POLLIN, 0))
        return false;
    bool may_differ = shows_more_than_system(&plan) || resolved->recipes.count;
    if (may_differ && plan_make(&arena, resolved, USE_AS_SPARE, &plan, NULL) < 0)
        return false;
    take_fingerprint(plan, &now);
    return same_fingerprint(&now, &spare->fingerprint);
}

static void release_all(struct sandbox *spare)
{
    while (spare) {
        struct sandbox *next = spare->next_spare;
        sandbox_release(spare);
        spare = next;
    }
}

/* The kernel tells of a change only once, so the thread that learns of it drops every spare. */
static void drop_if_mounts_changed(sbx_pool *pool)
{
    struct sandbox *stale = NULL;
    pthread_mutex_lock(&pool->lock);
    if (fd_ready(pool->mount_table, POLLPRI, 0)) {
        stale = pool->spares;
        pool->spares = NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    release_all(stale);
}

static struct sandbox *take_oldest(sbx_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct sandbox *spare = pool->spares;
    if (spare)
        pool->spares = spare->next_spare;
    pthread_mutex_unlock(&pool->lock);
    return spare;
}

struct sandbox *spares_take(sbx_pool *pool)
{
    drop_if_mounts_changed(pool);
    for (;;) {
        struct sandbox *spare = take_oldest(pool);
        if (!spare || is_current(spare))
            return spare;
        sandbox_release(spare);
    }
}

/* Appends `spare` unless it is NULL. Returns how many are waiting. */
static size_t append_and_count(sbx_pool *pool, struct sandbox *spare)
{
    size_t count = 0;
    pthread_mutex_lock(&pool->lock);
    struct sandbox **end = &pool->spares;
    for (; *end; end = &(*end)->next_spare)
        count++;
    if (spare) {
        *end = spare;
        count++;
    }
    pthread_mutex_unlock(&pool->lock);
    return count;
}

int sbx_pool_fill(sbx_pool *pool, size_t count, sbx_error **err)
{
    if (!can_have_spares(pool))
        return 0;
    drop_if_mounts_changed(pool);
    size_t waiting = append_and_count(pool, NULL);
    while (waiting < smaller(count, INT_MAX)) {
        struct sandbox *spare = sandbox_create(pool, USE_AS_SPARE, NULL, err);
        if (!spare)
            return -1;
        take_fingerprint(spare->plan, &spare->fingerprint);
        waiting = append_and_count(pool, spare);
    }
    return (int)waiting;
}

/* Each spare holds a reference to its pool, so the spares must go with the caller's reference. */
void sbx_pool_free(sbx_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    struct sandbox *spares = pool->spares;
    pool->spares = NULL;
    pthread_mutex_unlock(&pool->lock);
    release_all(spares);
    pool_release(pool);
}
