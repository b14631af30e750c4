/* Resolves a policy into a pool. */
#include "caller/run/pool.h"

#include "caller/run/named_volumes.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/network/proxy.h"
#include "common/network/sockets.h"

#include <arpa/inet.h>

static int listen_at(const struct endpoint *where)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_to_socket(where, false, &address);
    return socket_listen((struct sockaddr *)&address, length);
}

static int cannot_listen(const struct endpoint *where, sbx_error **err)
{
    char text[INET6_ADDRSTRLEN];
    error_set_errno(err, "cannot listen on %s port %u", address_format(&where->address, text),
                    where->port);
    return fail_advice(err, "check --publish");
}

static int publish(sbx_pool *pool, const struct endpoint *where, sbx_error **err)
{
    cleanup_fd int fd = listen_at(where);
    if (fd < 0)
        return cannot_listen(where, err);
    int *slot = vec_push(&pool->arena, &pool->published);
    if (pool->arena.failed)
        return fail_memory(err);
    *slot = fd_take(&fd);
    return 0;
}

static const char *either_variable(struct arena *arena, const char *lower, const char *upper)
{
    const char *value = secure_getenv(lower);
    if (!value || !*value)
        value = secure_getenv(upper);
    return arena_copy(arena, value);
}

int pool_check_proxy(const sbx_pool *pool, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct proxy unused;
    return proxy_parse(&arena, pool->proxy_url, NULL, &unused, err);
}

/* Each sandbox parses the proxy's settings again. Here a bad one is refused before any starts. */
static int find_proxy(sbx_pool *pool, sbx_error **err)
{
    const struct settings *settings = &pool->resolved.settings;
    pool->proxy_url = either_variable(&pool->arena, "https_proxy", "HTTPS_PROXY");
    pool->proxy_exceptions = either_variable(&pool->arena, "no_proxy", "NO_PROXY");
    if (!settings->allowed.count && !settings->asks)
        return 0;
    return pool_check_proxy(pool, err);
}

static int open_payload(sbx_pool *pool, sbx_error **err)
{
    const struct tier *tier = resolved_tier(&pool->resolved);
    if (!tier->open_payload)
        return 0;
    pool->payload = tier->open_payload(&pool->resolved, err);
    if (pool->payload < 0)
        return -1;
    return 0;
}

static int make_home(const char *home, sbx_error **err)
{
    if (!home || make_folders(home, 0700) == 0)
        return 0;
    error_set_errno(err, "cannot make %s", home);
    return fail_advice(err, "check --home");
}

static int prepare_host(sbx_pool *pool, sbx_error **err)
{
    const struct settings *settings = &pool->resolved.settings;
    if (find_proxy(pool, err) < 0)
        return -1;
    each (port, settings->published)
        if (publish(pool, &port->host, err) < 0)
            return -1;
    if (open_payload(pool, err) < 0)
        return -1;
    if (named_volumes_make(&pool->resolved, err) < 0)
        return -1;
    return make_home(settings->home, err);
}

static int check_kept_fds(const struct settings *settings, sbx_error **err)
{
    each (fd, settings->keep_fds)
        if (fcntl(*fd, F_GETFD) < 0)
            return fail(err, EBADF, "descriptor %d is not open (check --keep-fd)", *fd);
    return 0;
}

static int read_settings(sbx_pool *pool, const sbx_policy *policy, sbx_error **err)
{
    if (policy_resolve(policy, &pool->arena, &pool->resolved.settings, err) < 0)
        return -1;
    /* This comes before any descriptor is opened, which could take a missing one's number. */
    return check_kept_fds(&pool->resolved.settings, err);
}

/* The records are opened even for a policy that is refused, so that they can tell of that. */
static int read_settings_and_open_records(sbx_pool *pool, const sbx_policy *policy, sbx_error **err)
{
    const struct settings *settings = &pool->resolved.settings;
    int result = read_settings(pool, policy, err);
    if (pool->arena.failed)
        return -1;
    if (result < 0) {
        (void)records_open(&pool->records, policy, settings, NULL);
        return -1;
    }
    return records_open(&pool->records, policy, settings, err);
}

static void borrow_from(sbx_pool *pool, sbx_pool *elder)
{
    struct resolved_policy *resolved = &pool->resolved;
    elder->references++;
    pool->elder = elder;
    pool->links = elder->links;
    resolved->readiness = elder->resolved.readiness;
    resolved->keeps_caches = elder->resolved.keeps_caches;
    resolved->has_variables = true;
    resolved->variables = elder->resolved.variables;
    resolved->settings.interception.secrets = elder->resolved.settings.interception.secrets;
}

/* The keeper and its relay load while the rest is resolved. */
static int spawn_first_keeper(const sbx_pool *pool, struct keeper_process *keeper, sbx_error **err)
{
    if (keeper_spawn(pool->executable, keeper, err) < 0)
        return -1;
    if (!pool->resolved.settings.allowed.count)
        return 0;
    if (channel_send_blocking(&keeper->channel, &(struct outgoing){.type = MSG_LOAD_RELAY}) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    return 0;
}

static int create(const sbx_policy *policy, sbx_pool *elder, sbx_pool **out,
                  struct keeper_process *first, sbx_error **err)
{
    sbx_pool *pool = malloc(sizeof *pool);
    *out = pool;
    if (!pool)
        return fail_memory(err);
    *pool = (sbx_pool){.references = 1,
                       .executable = -1,
                       .payload = -1,
                       .records = RECORDS_NONE,
                       .learning.folder = -1,
                       .overlay = SHARED_OVERLAY_NONE,
                       .hold = MOUNT_HOLD_NONE,
                       .caches = SHARED_CACHES_NONE,
                       .mount_table = -1,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    if (read_settings_and_open_records(pool, policy, err) < 0)
        return -1;
    if (elder)
        borrow_from(pool, elder);
    /* This may move the caller to another cgroup, and the keeper must start there. */
    pool->resolved.placement = placement_find(&pool->arena);
    pool->executable = keeper_open(err);
    if (pool->executable < 0)
        return -1;
    if (first && spawn_first_keeper(pool, first, err) < 0)
        return -1;
    pool->resolved.is_for_one_run = first != NULL;
    if (resolved_make(policy, &pool->resolved, err) < 0)
        return -1;
    if (learning_open(&pool->learning, policy, &pool->resolved.settings, err) < 0)
        return -1;
    return prepare_host(pool, err);
}

int pool_create(const sbx_policy *policy, sbx_pool **out, struct keeper_process *first,
                sbx_error **err)
{
    return create(policy, NULL, out, first, err);
}

int pool_create_beside(const sbx_policy *policy, sbx_pool *elder, sbx_pool **out, sbx_error **err)
{
    return create(policy, elder, out, NULL, err);
}

int pool_check_not_live(const sbx_pool *pool, sbx_error **err)
{
    const struct settings *settings = &pool->resolved.settings;
    if (settings->asks || settings->detaches)
        return fail(err, EINVAL, "--%s needs a live sandbox (use sbx_live_start or sbx_live_serve)",
                    settings->asks ? "ask" : "detach");
    return 0;
}

int pool_complete(sbx_pool *pool, sbx_error **err)
{
    if (plan_make(&pool->arena, &pool->resolved, USE_AT_ONCE, &pool->sample, err) < 0)
        return -1;
    pool->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    return 0;
}

void widened_policy_free(struct widened_policy *widened)
{
    if (!widened->borrows)
        resolved_free(&widened->resolved);
    arena_free(&widened->arena);
    free(widened);
}

sbx_pool *sbx_pool_new(const sbx_policy *policy, sbx_error **err)
{
    sbx_pool *pool;
    int result = pool_create(policy, &pool, NULL, err);
    if (result == 0)
        result = pool_check_not_live(pool, err);
    if (result == 0)
        result = pool_complete(pool, err);
    if (result < 0) {
        pool_release(pool);
        return NULL;
    }
    return pool;
}

void pool_release(sbx_pool *pool)
{
    if (!pool)
        return;
    if (atomic_fetch_sub(&pool->references, 1) > 1)
        return;
    overlay_close(&pool->overlay, &pool->resolved);
    fd_close(&pool->executable);
    fd_close(&pool->payload);
    records_close(&pool->records);
    learning_close(&pool->learning);
    fd_close(&pool->mount_table);
    shared_caches_close(&pool->caches);
    each (fd, pool->published)
        fd_close(fd);
    if (!pool->elder)
        links_free(pool->links);
    while (pool->widened) {
        struct widened_policy *widened = pool->widened;
        pool->widened = widened->older;
        widened_policy_free(widened);
    }
    resolved_free(&pool->resolved);
    arena_free(&pool->arena);
    pool_release(pool->elder);
    free(pool);
}

size_t sbx_pool_capacity(const sbx_pool *pool)
{
    uint64_t each_one = pool_newest(pool)->settings.limits.memory;
    /* A sandbox without a limit is counted as one with the default limit. */
    if (!each_one)
        each_one = 512 * MIB;
    return larger(1, placement_memory() / each_one);
}

/* Without a network nothing is downloaded, and a fresh view of the host's caches is worth more. */
static bool can_keep_caches(const struct resolved_policy *resolved)
{
    const struct settings *settings = &resolved->settings;
    const struct tier *tier = resolved_tier(resolved);
    if (!tier->has_mounts || tier->copies_files || resolved->old_mount_api)
        return false;
    if (settings->host_network || settings->asks)
        return true;
    return settings->allowed.count > 0;
}

static int mount_caches(sbx_pool *pool, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct plan plan;
    if (plan_make(&arena, &pool->resolved, USE_AT_ONCE, &plan, err) < 0)
        return -1;
    return shared_caches_join(&pool->caches, &plan, pool->executable, NULL, err);
}

int sbx_pool_keep_caches(sbx_pool *pool, sbx_error **err)
{
    if (!can_keep_caches(&pool->resolved))
        return 0;
    pool->resolved.keeps_caches = true;
    if (mount_caches(pool, err) == 0)
        return 1;
    pool->resolved.keeps_caches = false;
    return -1;
}

/* Unlike close, shutdown also acts on the keepers' copies. It fails only if it was done before. */
static void stop_listening(const sbx_pool *pool)
{
    each (fd, pool->published)
        (void)shutdown(*fd, SHUT_RD);
}

int sbx_pool_set_listening(sbx_pool *pool, bool listens, sbx_error **err)
{
    if (!listens) {
        stop_listening(pool);
        return 0;
    }
    for (size_t i = 0; i < pool->published.count; i++) {
        if (listen(pool->published.items[i], SOMAXCONN) == 0)
            continue;
        (void)cannot_listen(&pool->resolved.settings.published.items[i].host, err);
        stop_listening(pool);
        return -1;
    }
    return 0;
}

const char *sbx_pool_changes(const sbx_pool *pool)
{
    return pool->resolved.changes;
}

char *sbx_pool_undo(sbx_pool *pool, unsigned step, sbx_error **err)
{
    if (pool->resolved.changes)
        return overlay_undo(&pool->overlay, &pool->resolved, step, err);
    error_set(err, EINVAL, "no steps are kept (use --workspace DIR:cow, or --writable-root)");
    return NULL;
}
