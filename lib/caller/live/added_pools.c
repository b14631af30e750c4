/* A live server's further pools. They share its name, questions and grants, and nothing else. */
#include "caller/live/live.h"

static int set_own_options(sbx_policy *policy, const struct added_pool *added, sbx_error **err)
{
    size_t kept = 0;
    each (entry, policy->entries)
        if (index_of(WORDS("changes", "publish"), entry->option->name) < 0)
            policy->entries.items[kept++] = *entry;
    policy->entries.count = kept;
    each (port, added->ports)
        if (sbx_policy_set(policy, "publish", *port, err) < 0)
            return -1;
    if (added->changes)
        return sbx_policy_set(policy, "changes", added->changes, err);
    return 0;
}

sbx_policy *added_pool_policy(const sbx_policy *servers, const struct added_pool *added,
                              sbx_error **err)
{
    sbx_policy *policy = policy_copy(servers, err);
    if (!policy || set_own_options(policy, added, err) == 0)
        return policy;
    sbx_policy_free(policy);
    return NULL;
}

static int open_pool(const sbx_live *live, struct added_pool *added, sbx_error **err)
{
    if (!live->pool->links->is_server)
        return fail(err, EINVAL, "only a server can have more pools (use sbx_live_serve)");
    if (added->arena.failed)
        return fail_memory(err);
    sbx_policy *policy = added_pool_policy(live->policy, added, err);
    if (!policy)
        return -1;
    int result = pool_create_beside(policy, live->pool, &added->pool, err);
    sbx_policy_free(policy);
    if (result < 0)
        return -1;
    return pool_complete(added->pool, err);
}

static void free_added(struct added_pool *added)
{
    sbx_pool_free(added->pool);
    arena_free(&added->arena);
    free(added);
}

sbx_pool *sbx_live_add_pool(sbx_live *live, const char *changes, const char *const ports[],
                            sbx_error **err)
{
    struct added_pool *added = calloc(1, sizeof *added);
    if (!added) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    added->changes = arena_copy(&added->arena, changes);
    for (size_t i = 0; ports && ports[i]; i++)
        strings_add(&added->arena, &added->ports, ports[i]);
    if (open_pool(live, added, err) < 0) {
        free_added(added);
        return NULL;
    }
    added->next = live->added_pools;
    live->added_pools = added;
    return added->pool;
}

void sbx_live_remove_pool(sbx_live *live, sbx_pool *pool)
{
    struct added_pool **place = &live->added_pools;
    while (*place && (*place)->pool != pool)
        place = &(*place)->next;
    struct added_pool *added = *place;
    if (!added)
        return;
    *place = added->next;
    free_added(added);
}

void added_pools_free(sbx_live *live)
{
    while (live->added_pools)
        sbx_live_remove_pool(live, live->added_pools->pool);
}

void added_pools_take_grant(sbx_live *live)
{
    for (struct added_pool *added = live->added_pools; added; added = added->next) {
        sbx_pool *pool = added->pool;
        pthread_mutex_lock(&pool->records.lock);
        json_object *older = pool->records.audited_policy;
        pool->records.audited_policy = added->audited_policy;
        added->audited_policy = older;
        pthread_mutex_unlock(&pool->records.lock);
        added->widened->older = pool->widened;
        pool->widened = added->widened;
        added->widened = NULL;
    }
}

void added_pools_end_grant(sbx_live *live)
{
    for (struct added_pool *added = live->added_pools; added; added = added->next) {
        if (added->widened)
            widened_policy_free(added->widened);
        added->widened = NULL;
        json_release(&added->audited_policy);
    }
}
