/*
 * Makes sandboxes ahead of time, and throws away those that the host has changed under.
 *
 * Files reach a sandbox through live mounts, and its keeper looks for more to guard when the
 * command arrives. What can go stale is the mounts themselves. So a spare is used only if planning
 * it again gives the same plan, each source is still the same file, the guards that it has are in
 * place, and the host's table of mounts has not changed.
 */
#include "caller/run/spares.h"

#include "caller/run/spare_list.h"
#include "common/base/text.h"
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
    const struct resolved_policy *resolved = &pool->resolved;
    /* With no command in it, a spare would accept connections. */
    if (pool->published.count)
        return false;
    /* Only a workspace's overlay can be refreshed, and a guest would not see even that. */
    if (resolved->settings.writable_root)
        return false;
    if (resolved->changes && resolved_tier(resolved)->has_own_kernel)
        return false;
    if (!resolved_tier(resolved)->has_mounts)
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
    codec_strings(&(struct codec){.out = fingerprint}, &plan.environment);
    codec_strings(&(struct codec){.out = fingerprint}, &plan.degraded);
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

static int ask_about_guards(struct sandbox *spare)
{
    return channel_send_blocking(&spare->keeper.channel, &(struct outgoing){.type = MSG_CHECK});
}

static bool has_guards_in_place(struct sandbox *spare)
{
    cleanup_message struct message answer = {0};
    return expect_message(&spare->keeper.channel, MSG_READY, "the keeper", &answer, NULL) == 0;
}

static uint64_t digest_variables(void)
{
    uint64_t digest = 0;
    for (char **variable = environ; variable && *variable; variable++)
        digest += text_hash(*variable);
    return digest;
}

/* This takes a fifth of the time of planning again, and far less where the PATH is long. */
static bool has_same_lookups(const struct sandbox *spare)
{
    if (!spare->lookups.is_whole || spare->variables != digest_variables())
        return false;
    cleanup_fd int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return lookup_record_holds(&spare->lookups, root);
}

static bool would_get_same_plan(const struct sandbox *spare)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf now = {0};
    struct plan plan = spare->plan;
    bool may_differ = shows_more_than_system(&plan) || spare->resolved->recipes.count;
    if (may_differ && has_same_lookups(spare))
        return true;
    if (may_differ && plan_make(&arena, spare->resolved, USE_AS_SPARE, &plan, NULL) < 0)
        return false;
    take_fingerprint(plan, &now);
    return same_fingerprint(&now, &spare->fingerprint);
}

static bool is_current(struct sandbox *spare)
{
    if (spare->resolved != pool_newest(spare->pool))
        return false;
    /* A keeper speaks unasked only to say that its sandbox has failed. */
    if (fd_ready(spare->keeper.channel.fd, POLLIN, 0))
        return false;
    if (!spare->plan.keeper.guards_early)
        return would_get_same_plan(spare);
    /* The keeper checks its guards meanwhile. */
    if (ask_about_guards(spare) < 0)
        return false;
    return would_get_same_plan(spare) && has_guards_in_place(spare);
}

void spares_drop_stale(sbx_pool *pool)
{
    if (spare_list_clear_if_mounts_changed(pool))
        mount_hold_end(pool);
    else
        mount_hold_end_if_stale(pool);
}

struct sandbox *spares_take(sbx_pool *pool)
{
    spares_drop_stale(pool);
    for (;;) {
        struct sandbox *spare = spare_list_take(pool);
        if (!spare || is_current(spare))
            return spare;
        sandbox_release(spare);
    }
}

static int fill(sbx_pool *pool, size_t count, sbx_error **err)
{
    size_t waiting = spare_list_count(pool);
    while (waiting < smaller(count, INT_MAX)) {
        struct sandbox *spare = sandbox_create(pool, USE_AS_SPARE, NULL, err);
        if (!spare)
            return -1;
        take_fingerprint(spare->plan, &spare->fingerprint);
        spare->variables = digest_variables();
        waiting = spare_list_append(pool, spare);
    }
    return (int)waiting;
}

/* Only a command mounts the overlay, so that an idle pool makes no folder and locks none. */
static int fill_while_mounted(sbx_pool *pool, size_t count, sbx_error **err)
{
    struct mount_hold *hold = &pool->hold;
    int waiting = 0;
    hold->is_wanted = count > 0;
    pthread_mutex_lock(&hold->lock);
    if (hold->is_active)
        waiting = fill(pool, count, err);
    pthread_mutex_unlock(&hold->lock);
    return waiting;
}

int sbx_pool_fill(sbx_pool *pool, size_t count, sbx_error **err)
{
    if (!can_have_spares(pool))
        return 0;
    spares_drop_stale(pool);
    if (pool->resolved.changes)
        return fill_while_mounted(pool, count, err);
    return fill(pool, count, err);
}

/* Each spare holds a reference to its pool, so the spares must go with the caller's reference. */
void sbx_pool_free(sbx_pool *pool)
{
    if (!pool)
        return;
    mount_hold_end(pool);
    spare_list_clear(pool);
    pool_release(pool);
}
