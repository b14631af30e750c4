/* Begins and ends a pool's hold on its overlay, and runs the thread that waits to end it. */
#include "caller/changes/idle_holder.h"
#include "caller/run/spare_list.h"
#include "common/base/watch.h"
#include "common/base/worker.h"

/* The FIFO is closed last, since that tells whoever has asked that the folder is free. */
static void let_go(sbx_pool *pool)
{
    struct mount_hold *hold = &pool->hold;
    cleanup_arena struct arena arena = {0};
    pthread_mutex_lock(&hold->lock);
    hold->is_active = false;
    spare_list_clear(pool);
    overlay_leave(&pool->overlay, &hold->user, &pool->resolved,
                  &(struct step_report){NULL, &arena, &(struct result){0}});
    fd_close(&hold->fifo);
    pthread_mutex_unlock(&hold->lock);
}

static void *hold_until_asked(void *argument)
{
    sbx_pool *pool = argument;
    (void)fd_ready(pool->hold.fifo, POLLIN, NEVER);
    let_go(pool);
    return NULL;
}

static void join_thread(struct mount_hold *hold)
{
    if (hold->has_thread)
        pthread_join(hold->thread, NULL);
    hold->has_thread = false;
}

static void begin(sbx_pool *pool)
{
    struct mount_hold *hold = &pool->hold;
    join_thread(hold);
    hold->fifo = overlay_hold(&pool->overlay, &hold->user);
    if (hold->fifo < 0)
        return;
    hold->is_active = true;
    hold->has_thread = thread_create(&hold->thread, hold_until_asked, pool);
    if (!hold->has_thread)
        let_go(pool);
}

void mount_hold_begin(sbx_pool *pool)
{
    struct mount_hold *hold = &pool->hold;
    if (!hold->is_wanted)
        return;
    pthread_mutex_lock(&hold->control);
    if (!hold->is_active)
        begin(pool);
    pthread_mutex_unlock(&hold->control);
}

void mount_hold_end(sbx_pool *pool)
{
    struct mount_hold *hold = &pool->hold;
    pthread_mutex_lock(&hold->control);
    pthread_mutex_lock(&hold->lock);
    if (hold->is_active)
        idle_holder_wake(hold->fifo);
    pthread_mutex_unlock(&hold->lock);
    join_thread(hold);
    pthread_mutex_unlock(&hold->control);
}

void mount_hold_end_if_stale(sbx_pool *pool)
{
    if (pool->hold.is_active && !overlay_is_current(&pool->overlay, &pool->resolved))
        mount_hold_end(pool);
}
