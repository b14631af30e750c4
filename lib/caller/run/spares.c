/*
 * Sandboxes made ahead of time.
 *
 * Files reach a sandbox through live mounts, and its guards are laid when its command arrives. What
 * can go stale is the mounts themselves: so a spare is used only if planning it again gives the
 * same plan, each source is still the same file, and the host's table of mounts has not changed.
 */
#include "caller/run/pool.h"
#include "common/base/watch.h"

/* Otherwise the plan follows from the names in / and /etc alone, and need not be made again. */
static bool shows_more_than_system(const struct plan *plan)
{
    each (mount, plan->mounts)
        if (mount->flags & MOUNT_CALLERS)
            return true;
    return plan->host_network;
}

/*
 * A spare would hold the lock on the changes, or accept connections, with no command in it. And
 * gVisor cannot enter a user namespace to lay guards from outside.
 */
static bool can_wait(const sbx_pool *pool)
{
    return !pool->resolved.changes && !pool->published.count &&
           resolved_tier(&pool->resolved)->has_mounts &&
           !(pool->sample.kernel.old_mount_api && shows_more_than_system(&pool->sample)) &&
           pool->mount_table >= 0;
}

static void take_fingerprint(struct plan plan, struct buf *out)
{
    plan.sweep = false;
    if (shows_more_than_system(&plan))
        plan_codec(&(struct codec){.out = out}, &plan);
    for (const char *const *folder = WORDS("/", "/etc"); *folder; folder++) {
        struct stat status = {0};
        (void)stat(*folder, &status);
        buf_add(out, &status.st_ctim, sizeof status.st_ctim);
    }
    each (mount, plan.mounts) {
        struct stat status = {0};
        if (!mount->source || (mount->flags & MOUNT_DEVICE) || stat(mount->source, &status) < 0)
            continue;
        uint64_t identity[] = {status.st_dev, status.st_ino, status.st_uid, status.st_gid};
        buf_add(out, identity, sizeof identity);
    }
}

static void release_all(struct sandbox *list)
{
    for (struct sandbox *next; list; list = next) {
        next = list->next_spare;
        sandbox_release(list);
    }
}

void sbx_pool_free(sbx_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    struct sandbox *all = pool->spares;
    pool->spares = NULL;
    pthread_mutex_unlock(&pool->lock);
    release_all(all);
    pool_release(pool);
}

/* Asking clears the mark, so whoever learns of a change drops every spare. */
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

static bool is_current(const struct sandbox *spare)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf now = {0};
    const struct buf *then = &spare->fingerprint;
    struct plan plan = spare->plan;
    /* A keeper speaks unasked only to say that its sandbox has failed. */
    if (fd_ready(spare->keeper.channel.fd, POLLIN, 0) ||
        ((shows_more_than_system(&plan) || spare->pool->resolved.recipes.count) &&
         plan_make(&arena, &spare->pool->resolved, USE_AS_SPARE, &plan, NULL) < 0))
        return false;
    take_fingerprint(plan, &now);
    return !now.failed && !then->failed && now.length == then->length &&
           memcmp(now.data, then->data, now.length) == 0;
}

struct sandbox *spares_take(sbx_pool *pool)
{
    drop_if_mounts_changed(pool);
    for (;;) {
        pthread_mutex_lock(&pool->lock);
        struct sandbox *spare = pool->spares;
        pool->spares = spare ? spare->next_spare : NULL;
        pthread_mutex_unlock(&pool->lock);
        if (!spare || is_current(spare))
            return spare;
        sandbox_release(spare);
    }
}

/* Appends `spare` unless it is NULL. Returns how many are waiting. */
static size_t add(sbx_pool *pool, struct sandbox *spare)
{
    size_t count = spare != NULL;
    pthread_mutex_lock(&pool->lock);
    struct sandbox **end = &pool->spares;
    for (; *end; end = &(*end)->next_spare)
        count++;
    *end = spare;

    pthread_mutex_unlock(&pool->lock);
    return count;
}

int sbx_pool_fill(sbx_pool *pool, size_t count, sbx_error **err)
{
    if (!can_wait(pool))
        return 0;
    drop_if_mounts_changed(pool);
    size_t waiting = add(pool, NULL);
    while (waiting < smaller(count, INT_MAX)) {
        struct sandbox *spare = sandbox_create(pool, USE_AS_SPARE, NULL, err);
        if (!spare)
            return -1;
        take_fingerprint(spare->plan, &spare->fingerprint);
        waiting = add(pool, spare);
    }
    return (int)waiting;
}
