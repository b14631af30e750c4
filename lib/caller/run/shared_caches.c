/* Has a pool's lasting caches mounted, and starts them afresh when they are stale or too full. */
#include "caller/run/shared_caches.h"

#include "caller/run/keeper_process.h"

#include <sys/vfs.h>

#define STANDARD_SIZE GIB

void shared_caches_close(struct shared_caches *caches)
{
    for (size_t i = 0; i < caches->namespace_count; i++)
        fd_close(&caches->namespaces[i]);
    caches->namespace_count = 0;
    fd_close(&caches->memory);
    buf_free(&caches->fingerprint);
}

static struct caches_request make_request(struct arena *arena, const struct plan *plan)
{
    struct caches_request request = {.identity = plan->identity, .size = 2 * plan->limits.memory};
    if (!request.size)
        request.size = STANDARD_SIZE;
    each (mount, plan->mounts)
        if (mount->flags & MOUNT_LASTING)
            *vec_push(arena, &request.mounts) = *mount;
    return request;
}

/* The host may make, remove or replace a cache of its own. */
static void take_fingerprint(const struct caches_request *request, struct buf *fingerprint)
{
    each (mount, request->mounts) {
        struct stat status = {0};
        if (mount->source)
            (void)stat(mount->source, &status);
        buf_printf(fingerprint, "%s %ju %ju\n", mount->target, (uintmax_t)status.st_dev,
                   (uintmax_t)status.st_ino);
    }
}

/* Each sandbox starts with half of the room free, which is as much as its memory limit. */
static bool has_room(int memory)
{
    struct statfs use;
    if (fstatfs(memory, &use) < 0)
        return false;
    return use.f_bfree >= use.f_blocks / 2 && use.f_ffree >= use.f_files / 2;
}

/* A keeper that is started only for this makes the mounts, in namespaces that it hands back. */
static int mount_caches(struct shared_caches *caches, const struct caches_request *request,
                        int executable, sbx_error **err)
{
    cleanup_keeper struct keeper_process helper = {.pidfd = -1, .channel.fd = -1};
    cleanup_message struct message memory = {0};
    cleanup_message struct message answer = {0};
    struct outgoing message = {
        .type = MSG_MOUNT_CACHES, .codec = caches_request_codec, .data = request};
    if (keeper_spawn(executable, &helper, err) < 0)
        return -1;
    if (channel_send_blocking(&helper.channel, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    if (expect_message(&helper.channel, MSG_TREE, "the sandbox's keeper", &memory, err) < 0)
        return -1;
    if (expect_message(&helper.channel, MSG_READY, "the sandbox's keeper", &answer, err) < 0)
        return -1;
    caches->memory = message_take_fd(&memory);
    caches->namespace_count = smaller(answer.fd_count, COUNT(caches->namespaces));
    for (size_t i = 0; i < caches->namespace_count; i++)
        caches->namespaces[i] = message_take_fd(&answer);
    return 0;
}

/* Sandboxes that run keep the caches that they have. */
static int renew_if_needed(struct shared_caches *caches, const struct caches_request *request,
                           int executable, sbx_error **err)
{
    cleanup_buf struct buf now = {0};
    take_fingerprint(request, &now);
    if (now.failed)
        return fail_memory(err);
    if (equal(buf_text(&now), buf_text(&caches->fingerprint)) && has_room(caches->memory))
        return 0;
    shared_caches_close(caches);
    if (mount_caches(caches, request, executable, err) < 0)
        return fail_context(err, "cannot keep the package caches");
    caches->fingerprint = now;
    now = (struct buf){0};
    return 0;
}

static int send_caches(const struct shared_caches *caches, size_t count, struct channel *keeper,
                       sbx_error **err)
{
    struct outgoing message = {.type = MSG_CACHES,
                               .data = &count,
                               .size = sizeof count,
                               .fds = caches->namespaces,
                               .fd_count = caches->namespace_count};
    if (channel_send_blocking(keeper, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    return 0;
}

int shared_caches_join(struct shared_caches *caches, const struct plan *plan, int executable,
                       struct channel *keeper, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct caches_request request = make_request(&arena, plan);
    if (arena.failed)
        return fail_memory(err);
    if (!request.mounts.count)
        return 0;
    pthread_mutex_lock(&caches->lock);
    int result = renew_if_needed(caches, &request, executable, err);
    if (result == 0 && keeper)
        result = send_caches(caches, request.mounts.count, keeper, err);
    pthread_mutex_unlock(&caches->lock);
    return result;
}
