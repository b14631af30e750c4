/* A keeper that is started only for this makes the mount, and hands its namespaces back. */
#include "caller/run/overlay_mounting.h"

#include "caller/changes/run_start.h"
#include "caller/run/keeper_process.h"
#include "common/base/file.h"
#include "common/base/path.h"

static int make_mount_point(const struct mount *mount, const char *path)
{
    cleanup_arena struct arena arena = {0};
    if (make_folders(path_parent(&arena, path), 0755) < 0)
        return -1;
    if (mount->kind == MOUNT_LINK)
        return symlink(mount->text, path);
    if (mount->flags & MOUNT_IS_FOLDER)
        return make_folders(path, 0755);
    return mknod(path, S_IFREG | 0644, 0);
}

/* Init would make these in the upper layer, where they would pass for a command's changes. */
static int make_mount_points(const struct resolved_policy *resolved, const struct plan *plan)
{
    cleanup_arena struct arena arena = {0};
    const char *top = path_join(&arena, resolved->changes, ROOT_EXTRA_LAYER);
    if (make_folders(top, 0755) < 0)
        return -1;
    each (mount, plan->mounts) {
        if (plan_mount_at(plan, path_parent(&arena, mount->target)))
            continue;
        const char *path = path_join(&arena, top, mount->target);
        if (arena.failed)
            return fail_with(ENOMEM);
        if (make_mount_point(mount, path) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

int overlay_mount(struct mounted_run *run, const struct overlay_joiner *joiner, sbx_error **err)
{
    const struct resolved_policy *resolved = joiner->resolved;
    const struct changes *changes = &run->layers.changes;
    struct overlay_request request = {.identity = resolved->identity, .changes = resolved->changes};
    struct mount_namespaces namespaces = {-1, -1};
    cleanup_keeper struct keeper_process helper = {.pidfd = -1, .channel.fd = -1};
    cleanup_message struct message answer = {0};
    each_layer (kind)
        request.below[kind] = resolved_below(resolved, kind);
    if (keeper_spawn(joiner->executable, &helper, err) < 0)
        return -1;
    if (request.below[LAYER_ROOT] && make_mount_points(resolved, joiner->plan) < 0)
        return fail_errno(err, "cannot make the root's mount points in %s", changes->name);
    struct outgoing message = {
        .type = MSG_OVERLAY, .codec = overlay_request_codec, .data = &request};
    if (channel_send_blocking(&helper.channel, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    /* The helper starts and mounts meanwhile, so this adds no time. */
    if (run_start_note_folders(changes) < 0)
        return fail_errno(err, "cannot write in %s", changes->name);
    if (expect_message(&helper.channel, MSG_READY, "the sandbox's keeper", &answer, err) < 0)
        return -1;
    if (answer.fd_count > 1)
        namespaces.user = message_take_fd(&answer);
    namespaces.mounts = message_take_fd(&answer);
    mounted_run_started(run, namespaces);
    return 0;
}

int overlay_send(const struct mounted_run *run, const struct overlay_joiner *joiner,
                 sbx_error **err)
{
    int fds[3] = {run->layers.changes.lock};
    size_t count = 1;
    if (run->namespaces.user >= 0)
        fds[count++] = run->namespaces.user;
    fds[count++] = run->namespaces.mounts;
    struct outgoing message = {.type = MSG_ENTER, .fds = fds, .fd_count = count};
    if (channel_send_blocking(joiner->keeper, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    return 0;
}
