/* Shares the one live mount of a changes folder among a pool's sandboxes. */
#include "caller/run/shared_overlay.h"

#include "caller/changes/run_start.h"
#include "caller/run/keeper_process.h"
#include "common/base/file.h"

static void unmount(struct shared_overlay *overlay)
{
    while (overlay->namespace_count)
        fd_close(&overlay->namespaces[--overlay->namespace_count]);
}

static int mount_overlay(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                         int executable, sbx_error **err)
{
    struct overlay_request request = {resolved->identity, resolved->workspace, resolved->changes};
    cleanup_keeper struct keeper_process helper = {.pidfd = -1, .channel.fd = -1};
    cleanup_message struct message answer = {0};
    if (keeper_spawn(executable, &helper, err) < 0)
        return -1;
    if (channel_send_blocking(&helper.channel, &(struct outgoing){.type = MSG_OVERLAY,
                                                                  .codec = overlay_request_codec,
                                                                  .data = &request}) < 0)
        return fail_errno(err, "cannot reach the sandbox's keeper");
    /* This takes no time of its own while the helper starts and mounts. */
    if (run_start_note_folders(&overlay->changes) < 0)
        return fail_errno(err, "cannot write in %s", overlay->changes.name);
    if (expect_message(&helper.channel, MSG_READY, "the sandbox's keeper", &answer, err) < 0)
        return -1;
    while (overlay->namespace_count < smaller(answer.fd_count, COUNT(overlay->namespaces)))
        overlay->namespaces[overlay->namespace_count++] = message_take_fd(&answer);
    run_start_settle(&overlay->changes);
    return 0;
}

/* A folder that sbx named itself is not kept if it holds nothing. */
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
    bool named_here = !resolved->settings.changes;
    if (named_here && changes_empty(changes))
        (void)remove_tree(AT_FDCWD, resolved->changes);
    else if (named_here)
        strings_add(arena, &result->notes,
                    arena_printf(arena,
                                 "the changes are kept in %s (see sbx-ctl diff, "
                                 "apply and discard)",
                                 changes->name));
    changes_close(changes);
}

static int join(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                int executable, struct channel *keeper, sbx_error **err)
{
    cleanup_arena struct arena unused = {0};
    if (!overlay->users &&
        changes_begin_run(&overlay->changes, resolved->changes, resolved->workspace, err) < 0)
        return -1;
    int result = overlay->users ? 0 : mount_overlay(overlay, resolved, executable, err);
    int fds[] = {overlay->changes.lock, overlay->namespaces[0], overlay->namespaces[1]};
    if (result == 0 &&
        channel_send_blocking(keeper,
                              &(struct outgoing){.type = MSG_ENTER,
                                                 .fds = fds,
                                                 .fd_count = 1 + overlay->namespace_count}) < 0)
        result = fail_errno(err, "cannot reach the sandbox's keeper");
    if (result == 0)
        overlay->users++;
    else if (!overlay->users)
        release(overlay, resolved, &unused, &(struct result){0});
    return result;
}

int overlay_join(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                 int executable, struct channel *keeper, sbx_error **err)
{
    pthread_mutex_lock(&overlay->lock);
    int result = join(overlay, resolved, executable, keeper, err);
    pthread_mutex_unlock(&overlay->lock);
    return result;
}

void overlay_leave(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                   struct arena *arena, struct result *result)
{
    pthread_mutex_lock(&overlay->lock);
    if (--overlay->users == 0)
        release(overlay, resolved, arena, result);
    pthread_mutex_unlock(&overlay->lock);
}
