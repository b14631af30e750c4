/* Resolves a policy into a pool. */
#include "caller/run/pool.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/network/proxy.h"

#include <arpa/inet.h>

static int publish(sbx_pool *pool, const struct endpoint *where, sbx_error **err)
{
    struct sockaddr_storage spelt;
    char text[INET6_ADDRSTRLEN];
    socklen_t length = endpoint_to_socket(where, false, &spelt);
    cleanup_fd int fd = socket(spelt.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&spelt, length) < 0 || listen(fd, SOMAXCONN) < 0) {
        error_set_errno(err, "cannot listen on %s port %u", address_format(&where->address, text),
                        where->port);
        return fail_advice(err, "check --publish");
    }
    int *slot = vec_push(&pool->arena, &pool->published);
    if (pool->arena.failed)
        return fail_memory(err);
    *slot = fd_take(&fd);
    return 0;
}

static const char *either_variable(struct arena *arena, const char *lower, const char *upper)
{
    const char *value = secure_getenv(lower);
    return arena_copy(arena, value && *value ? value : secure_getenv(upper));
}

static int prepare_host(sbx_pool *pool, sbx_error **err)
{
    const struct settings *settings = &pool->resolved.settings;
    struct proxy checked;
    if (settings->allowed.count) {
        pool->proxy_url = either_variable(&pool->arena, "https_proxy", "HTTPS_PROXY");
        pool->proxy_exceptions = either_variable(&pool->arena, "no_proxy", "NO_PROXY");
        if (proxy_parse(&pool->arena, pool->proxy_url, NULL, &checked, err) < 0)
            return -1;
    }
    each (port, settings->published)
        if (publish(pool, &port->host, err) < 0)
            return -1;
    const struct tier *tier = resolved_tier(&pool->resolved);
    if (tier->open_payload) {
        pool->payload = tier->open_payload(&pool->resolved, err);
        if (pool->payload < 0)
            return -1;
    }
    if (settings->home && make_folders(settings->home, 0700) < 0) {
        error_set_errno(err, "cannot make %s", settings->home);
        return fail_advice(err, "check --home");
    }
    return 0;
}

static int check_kept_fds(const struct settings *settings, sbx_error **err)
{
    each (fd, settings->keep_fds)
        if (fcntl(*fd, F_GETFD) < 0)
            return fail(err, EBADF, "descriptor %d is not open (check --keep-fd)", *fd);
    return 0;
}

int pool_create(const sbx_policy *policy, sbx_pool **out, struct keeper_process *first,
                sbx_error **err)
{
    sbx_pool *pool = *out = malloc(sizeof *pool);
    if (!pool)
        return fail_memory(err);
    *pool = (sbx_pool){.references = 1,
                       .executable = -1,
                       .payload = -1,
                       .records = RECORDS_NONE,
                       .overlay = SHARED_OVERLAY_NONE,
                       .mount_table = -1,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    const struct settings *settings = &pool->resolved.settings;
    /* Before any descriptor is opened here, which could take a missing one's number. */
    int result = policy_resolve(policy, &pool->arena, &pool->resolved.settings, err) < 0
                     ? -1
                     : check_kept_fds(settings, err);
    if (pool->arena.failed ||
        records_open(&pool->records, policy, settings, result < 0 ? NULL : err) < 0 || result < 0)
        return -1;
    /* The caller may be moved among the cgroups, and the keeper must start where it ends up. */
    pool->resolved.placement = placement_find(&pool->arena);
    pool->executable = keeper_open(err);
    /* The first keeper loads while the rest is resolved. */
    if (pool->executable < 0 || (first && keeper_spawn(pool->executable, first, err) < 0))
        return -1;
    return resolved_make(policy, &pool->resolved, err) < 0 ? -1 : prepare_host(pool, err);
}

sbx_pool *sbx_pool_new(const sbx_policy *policy, sbx_error **err)
{
    sbx_pool *pool;
    if (pool_create(policy, &pool, NULL, err) == 0 &&
        plan_make(&pool->arena, &pool->resolved, USE_AT_ONCE, &pool->sample, err) == 0) {
        pool->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
        return pool;
    }
    pool_release(pool);
    return NULL;
}

void pool_release(sbx_pool *pool)
{
    if (!pool || --pool->references > 0)
        return;
    fd_close(&pool->executable);
    fd_close(&pool->payload);
    records_close(&pool->records);
    fd_close(&pool->mount_table);
    each (fd, pool->published)
        fd_close(fd);
    resolved_free(&pool->resolved);
    arena_free(&pool->arena);
    free(pool);
}

size_t sbx_pool_capacity(const sbx_pool *pool)
{
    uint64_t each_one = pool->resolved.settings.limits.memory;
    return larger(1, placement_memory() / (each_one ? each_one : 512 * MIB));
}

const char *sbx_pool_changes(const sbx_pool *pool)
{
    return pool->resolved.changes;
}
