/* Shares the one live mount of a changes folder among a pool's sandboxes. */
#include "caller/run/shared_overlay.h"

#include "caller/changes/run_start.h"
#include "caller/run/keeper_process.h"
#include "common/base/file.h"

/* The mount lasts for as long as anything holds its namespace. */
static void unmount(struct shared_overlay *overlay)
{
    for (size_t i = 0; i < overlay->namespace_count; i++)
        fd_close(&overlay->namespaces[i]);
    overlay->namespace_count = 0;
}

/* A keeper that is started only for this makes the mount, in namespaces that it hands back. */
static int mount_overlay(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                         int executable, sbx_error **err)
{
    struct overlay_request request = {resolved->identity, resolved->workspace, resolved->changes};
    cleanup_keeper struct keeper_process helper = {.pidfd = -1, .channel.fd = -1};
    cleanup_message struct message answer = {0};
    if (keeper_spawn(executable, &helper, err) < 0)
        return -1;
    struct outgoing message = {
        .type = MSG_OVERLAY, .codec = overlay_request_codec, .data = &request};
    if (channel_send_blocking(&helper.channel, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    /* The helper starts and mounts meanwhile, so this adds no time. */
    if (run_start_note_folders(&overlay->changes) < 0)
        return fail_errno(err, "cannot write in %s", overlay->changes.name);
    if (expect_message(&helper.channel, MSG_READY, "the sandbox's keeper", &answer, err) < 0)
        return -1;
    overlay->namespace_count = smaller(answer.fd_count, COUNT(overlay->namespaces));
    for (size_t i = 0; i < overlay->namespace_count; i++)
        overlay->namespaces[i] = message_take_fd(&answer);
    run_start_settle(&overlay->changes);
    return 0;
}

/* The user does not know of a folder that sbx named itself, so it is either removed or named. */
static void remove_or_announce(const struct changes *changes, const char *folder,
                               struct arena *arena, struct result *result)
{
    if (changes_empty(changes)) {
        (void)remove_tree(AT_FDCWD, folder);
        return;
    }
    strings_add(arena, &result->notes,
                arena_printf(arena,
                             "the changes are kept in %s (see sbx-ctl diff, apply and discard)",
                             changes->name));
}

static void release(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                    struct arena *arena, struct result *result)
{
    struct changes *changes = &overlay->changes;
    cleanup_error sbx_error *error = NULL;
    unmount(overlay);
    int ended = changes_end_run(changes, &error);
    if (ended < 0)
        result_fail(arena, result, error_message(error));
    if (ended > 0)
        strings_add(arena, &result->notes,
                    arena_printf(arena,
                                 "the disk that holds %s is full, so a file there may be cut "
                                 "short (see sbx-ctl diff before you apply)",
                                 changes->name));
    if (!resolved->settings.changes)
        remove_or_announce(changes, resolved->changes, arena, result);
    changes_close(changes);
}

static int send_mount(const struct shared_overlay *overlay, struct channel *keeper, sbx_error **err)
{
    int fds[] = {overlay->changes.lock, overlay->namespaces[0], overlay->namespaces[1]};
    struct outgoing message = {
        .type = MSG_ENTER, .fds = fds, .fd_count = 1 + overlay->namespace_count};
    if (channel_send_blocking(keeper, &message) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    return 0;
}

static int join_as_first(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                         int executable, struct channel *keeper, sbx_error **err)
{
    cleanup_arena struct arena unused = {0};
    if (changes_begin_run(&overlay->changes, resolved->changes, resolved->workspace, err) < 0)
        return -1;
    int result = mount_overlay(overlay, resolved, executable, err);
    if (result == 0)
        result = send_mount(overlay, keeper, err);
    if (result < 0)
        release(overlay, resolved, &unused, &(struct result){0});
    return result;
}

int overlay_join(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                 int executable, struct channel *keeper, sbx_error **err)
{
    int result;
    pthread_mutex_lock(&overlay->lock);
    if (overlay->users)
        result = send_mount(overlay, keeper, err);
    else
        result = join_as_first(overlay, resolved, executable, keeper, err);
    if (result == 0)
        overlay->users++;
    pthread_mutex_unlock(&overlay->lock);
    return result;
}

void overlay_leave(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                   struct arena *arena, struct result *result)
{
    pthread_mutex_lock(&overlay->lock);
    overlay->users--;
    if (!overlay->users)
        release(overlay, resolved, arena, result);
    pthread_mutex_unlock(&overlay->lock);
}
