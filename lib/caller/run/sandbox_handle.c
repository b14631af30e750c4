/* Starts a sandbox through its keeper, speaks to that keeper from any thread, and ends it. */
#include "caller/run/sandbox_handle.h"

#include "common/base/file.h"
#include "common/base/lookup_log.h"
#include "common/base/proc.h"
#include "common/base/watch.h"
#include "common/network/proxy.h"

/* The proxy's password and the secrets go in a file, which only the relay reads. */
static int send_network(struct sandbox *sandbox)
{
    const sbx_pool *pool = sandbox->pool;
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf settings = {0};
    VEC(int) fds = {0};
    struct relay_settings relay = {.interception = sandbox->resolved->settings.interception};
    if (!plan_may_get_hosts(&sandbox->plan) && !sandbox->plan.published.count)
        return 0;
    /* The pool has checked the URL, so only memory can be lacking. */
    bool connects_out = plan_may_get_hosts(&sandbox->plan);
    const char *proxy_url = connects_out ? pool->proxy_url : NULL;
    if (proxy_parse(&arena, proxy_url, pool->proxy_exceptions, &relay.proxy, NULL) < 0)
        return fail_with(ENOMEM);
    relay_settings_codec(&(struct codec){.out = &settings}, &relay);
    cleanup_fd int file = memory_file("sbx-proxy", settings.data, settings.length);
    if (file < 0)
        return -1;
    *vec_push(&arena, &fds) = file;
    each (fd, pool->published)
        *vec_push(&arena, &fds) = *fd;
    if (arena.failed || settings.failed)
        return fail_with(ENOMEM);
    struct outgoing message = {.type = MSG_NETWORK, .fds = fds.items, .fd_count = fds.count};
    return channel_send_blocking(&sandbox->keeper.channel, &message);
}

/* The keeper watches the caller's pidfd, to end the sandbox when the caller dies. */
static int send_plan(struct sandbox *sandbox, const struct plan *plan)
{
    int fds[2];
    size_t count = 0;
    cleanup_fd int caller = process_open(getpid());
    if (caller < 0 && errno != ENOSYS)
        return -1;
    if (sandbox->pool->payload >= 0)
        fds[count++] = sandbox->pool->payload;
    if (caller >= 0)
        fds[count++] = caller;
    struct outgoing message = {
        .type = MSG_PLAN, .codec = plan_codec, .data = plan, .fds = fds, .fd_count = count};
    return channel_send_blocking(&sandbox->keeper.channel, &message);
}

static int instruct_keeper(struct sandbox *sandbox, sbx_error **err)
{
    struct plan plan;
    if (plan_for_keeper(&sandbox->arena, sandbox->resolved, &sandbox->plan, &plan, err) < 0)
        return -1;
    if (send_plan(sandbox, &plan) < 0)
        return sandbox_unreachable(sandbox, err);
    if (send_network(sandbox) < 0)
        return sandbox_unreachable(sandbox, err);
    if (links_add(sandbox->pool->links, &sandbox->plan, &sandbox->keeper.channel) < 0)
        return sandbox_unreachable(sandbox, err);
    return 0;
}

/* An index keeps what it has found, and only the kernel knows of a device. */
static bool follows_from_lookups(const struct resolved_policy *resolved)
{
    if (resolved->index || resolved->settings.devices.count)
        return false;
    return !resolved->root && !resolved_tier(resolved)->has_own_kernel;
}

static int make_plan(struct sandbox *sandbox, enum sandbox_use use, sbx_error **err)
{
    if (use != USE_AS_SPARE || !follows_from_lookups(sandbox->resolved))
        return plan_make(&sandbox->arena, sandbox->resolved, use, &sandbox->plan, err);
    lookup_record_begin(&sandbox->lookups);
    /* A record that holds replaces the spare's fingerprint, which covers these two folders. */
    lookup_note(AT_FDCWD, "/", LOOKUP_NAMES);
    lookup_note(AT_FDCWD, "/etc", LOOKUP_NAMES);
    int result = plan_make(&sandbox->arena, sandbox->resolved, use, &sandbox->plan, err);
    lookup_record_end(&sandbox->lookups);
    return result;
}

static int start(struct sandbox *sandbox, enum sandbox_use use, sbx_error **err)
{
    sbx_pool *pool = sandbox->pool;
    struct channel *channel = &sandbox->keeper.channel;
    /* The keeper loads while the plan is made. */
    if (!sandbox->keeper.pid && keeper_spawn(pool->executable, &sandbox->keeper, err) < 0)
        return -1;
    /* A pool's only sandbox comes right after the pool has done this. */
    if (pool->resolved.etc.files && pool->sample.mounts.count)
        (void)etc_copy_open(&sandbox->arena);
    if (make_plan(sandbox, use, err) < 0)
        return -1;
    if (plan_is_session(&sandbox->plan))
        sandbox->sources = sources_look(&sandbox->arena, sandbox->resolved);
    if (sandbox->arena.failed)
        return fail_memory(err);
    if (shared_caches_join(&pool->caches, &sandbox->plan, pool->executable, channel, err) < 0)
        return -1;
    if (pool->resolved.changes) {
        struct overlay_joiner joiner = {&pool->resolved, &sandbox->plan, pool->executable, channel};
        sandbox->overlay_user.keeper = sandbox->keeper.pid;
        sandbox->overlay_user.is_idle = use == USE_AS_SPARE;
        sandbox->overlay_user.has_monitor = resolved_tier(&pool->resolved)->has_own_kernel;
        sandbox->overlay_user.is_only = use == USE_AS_NAMED_RUN || !pool->sample.mounts.count;
        if (overlay_join(&pool->overlay, &sandbox->overlay_user, &joiner, err) < 0)
            return -1;
        sandbox->uses_overlay = true;
    }
    /* Only the pool's first sandbox sweeps. */
    sandbox->plan.sweep = !atomic_exchange(&pool->swept, true);
    return instruct_keeper(sandbox, err);
}

static int post_locked(struct sandbox *sandbox, const struct outgoing *message)
{
    struct channel *channel = &sandbox->keeper.channel;
    if (sandbox->hung_up)
        return fail_with(EPIPE);
    if (channel_post(channel, message) < 0)
        return -1;
    return channel->out.length > 0;
}

int sandbox_post(struct sandbox *sandbox, const struct outgoing *message)
{
    pthread_mutex_lock(&sandbox->lock);
    int result = post_locked(sandbox, message);
    pthread_mutex_unlock(&sandbox->lock);
    return result;
}

/*
 * Returns 1 while more is queued. Then *socket is a copy of the channel's descriptor, on which the
 * caller can wait without the lock.
 */
static int flush_locked(struct sandbox *sandbox, int *socket)
{
    struct channel *channel = &sandbox->keeper.channel;
    if (sandbox->hung_up)
        return 0;
    if (channel_flush(channel) < 0)
        return -1;
    if (!channel->out.length)
        return 0;
    if (*socket < 0)
        *socket = fd_duplicate(channel->fd);
    if (*socket < 0)
        return -1;
    return 1;
}

/*
 * Closing alone would not do: a child of the caller may hold a copy of the socket. A command that
 * is still queued learns of the end when its descriptors in the queue are closed.
 */
static void shut_down(struct channel *channel)
{
    struct channel queue = {.fd = -1, .out = channel->out, .out_fds = channel->out_fds};
    shutdown(channel->fd, SHUT_RDWR);
    channel->out = (struct buf){0};
    channel->out_fds = (struct buf){0};
    channel_close(&queue);
}

void sandbox_flush(struct sandbox *sandbox)
{
    cleanup_fd int socket = -1;
    for (;;) {
        pthread_mutex_lock(&sandbox->lock);
        int queued = flush_locked(sandbox, &socket);
        if (queued < 0)
            shut_down(&sandbox->keeper.channel);
        pthread_mutex_unlock(&sandbox->lock);
        if (queued <= 0)
            return;
        fd_ready(socket, POLLOUT, NEVER);
    }
}

int sandbox_receive(struct sandbox *sandbox, struct message *message)
{
    int received = -1;
    errno = EPIPE;
    pthread_mutex_lock(&sandbox->lock);
    if (!sandbox->hung_up)
        received = channel_receive(&sandbox->keeper.channel, message);
    pthread_mutex_unlock(&sandbox->lock);
    return received;
}

void sandbox_hang_up(struct sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    if (!sandbox->hung_up)
        shut_down(&sandbox->keeper.channel);
    sandbox->hung_up = true;
    pthread_mutex_unlock(&sandbox->lock);
}

int sandbox_unreachable(struct sandbox *sandbox, sbx_error **err)
{
    cleanup_message struct message message = {0};
    int code = errno;
    if (sandbox_receive(sandbox, &message) > 0 && message.type == MSG_FAILED)
        return failure_from(&message, err);
    if (code == EPIPE || code == ECONNRESET)
        return fail(err, EPIPE, "the sandbox has ended");
    errno = code;
    return fail_errno(err, "cannot reach the sandbox's keeper");
}

struct sandbox *sandbox_create(sbx_pool *pool, enum sandbox_use use, struct keeper_process *keeper,
                               sbx_error **err)
{
    struct sandbox *sandbox = malloc(sizeof *sandbox);
    struct keeper_process none = {.pidfd = -1, .channel.fd = -1};
    if (!sandbox) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    *sandbox = (struct sandbox){
        .references = 1, .pool = pool, .keeper = none, .lock = PTHREAD_MUTEX_INITIALIZER};
    sandbox->resolved = pool_newest(pool);
    pool->references++;
    if (keeper) {
        sandbox->keeper = *keeper;
        *keeper = none;
    }
    if (start(sandbox, use, err) < 0) {
        sandbox_release(sandbox);
        return NULL;
    }
    return sandbox;
}

int sandbox_begin_command(struct sandbox *sandbox, struct launch *launch, struct arena *arena,
                          struct early_news *news, sbx_error **err)
{
    if (!sandbox->uses_overlay)
        return 0;
    return overlay_begin_command(&sandbox->pool->overlay, &sandbox->overlay_user, launch, arena,
                                 news, err);
}

void sandbox_dismiss(struct sandbox *sandbox, const struct step_report *report)
{
    keeper_dismiss(&sandbox->keeper);
    /* The keeper has done this, unless it was killed. */
    if (sandbox->plan.scratch)
        (void)remove_tree(AT_FDCWD, sandbox->plan.scratch);
    if (sandbox->uses_overlay)
        overlay_leave(&sandbox->pool->overlay, &sandbox->overlay_user, &sandbox->pool->resolved,
                      report);
}

void sandbox_release(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    if (atomic_fetch_sub(&sandbox->references, 1) > 1)
        return;
    sandbox_dismiss(sandbox, &(struct step_report){NULL, &sandbox->arena, &(struct result){0}});
    pool_release(sandbox->pool);
    buf_free(&sandbox->fingerprint);
    lookup_record_free(&sandbox->lookups);
    arena_free(&sandbox->arena);
    free(sandbox->shell_text);
    free(sandbox);
}
