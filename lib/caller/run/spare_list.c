/* Keeps the list of a pool's spares under its lock. */
#include "caller/run/spare_list.h"

#include "common/base/watch.h"

size_t spare_list_count(sbx_pool *pool)
{
    size_t count = 0;
    pthread_mutex_lock(&pool->lock);
    for (const struct sandbox *spare = pool->spares; spare; spare = spare->next_spare)
        count++;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

size_t spare_list_append(sbx_pool *pool, struct sandbox *spare)
{
    size_t earlier = 0;
    pthread_mutex_lock(&pool->lock);
    struct sandbox **end = &pool->spares;
    for (; *end; end = &(*end)->next_spare)
        earlier++;
    *end = spare;
    pthread_mutex_unlock(&pool->lock);
    return earlier + 1;
}

struct sandbox *spare_list_take(sbx_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct sandbox *spare = pool->spares;
    if (spare)
        pool->spares = spare->next_spare;
    pthread_mutex_unlock(&pool->lock);
    return spare;
}

static void release_all(struct sandbox *spare)
{
    while (spare) {
        struct sandbox *next = spare->next_spare;
        sandbox_release(spare);
        spare = next;
    }
}

void spare_list_clear(sbx_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct sandbox *spares = pool->spares;
    pool->spares = NULL;
    pthread_mutex_unlock(&pool->lock);
    release_all(spares);
}

/* The kernel tells of a change only once, so the thread that learns of it drops every spare. */
bool spare_list_clear_if_mounts_changed(sbx_pool *pool)
{
    struct sandbox *stale = NULL;
    pthread_mutex_lock(&pool->lock);
    bool have_changed = fd_ready(pool->mount_table, POLLPRI, 0);
    if (have_changed) {
        stale = pool->spares;
        pool->spares = NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    release_all(stale);
    return have_changed;
}
