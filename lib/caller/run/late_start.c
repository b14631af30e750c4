/* Starts a command from a worker, since sbx_session_spawn must not wait for the layers. */
#include "caller/run/late_start.h"

#include "common/base/file.h"

struct late_command {
    sbx_process *process;
    struct message message;
};

static int begin_and_send(struct late_command *late, struct arena *arena, sbx_error **err)
{
    sbx_process *process = late->process;
    struct sandbox *sandbox = process->sandbox;
    struct launch launch = {0};
    if (message_decode(&late->message, launch_codec, &launch, arena) < 0)
        return fail_memory(err);
    if (sandbox_begin_command(sandbox, &launch, &process->arena, &process->news, err) < 0)
        return -1;
    struct outgoing start = {.type = MSG_START,
                             .codec = launch_codec,
                             .data = &launch,
                             .fds = late->message.fds,
                             .fd_count = late->message.fd_count};
    if (sandbox_post(sandbox, &start) < 0)
        return sandbox_unreachable(sandbox, err);
    sandbox_flush(sandbox);
    return 0;
}

/* The process waits for the keeper's result, so the failure comes in that form. */
static void answer_for_keeper(struct late_command *late, const sbx_error *error)
{
    cleanup_channel struct channel channel = {.fd = message_take_fd(&late->message)};
    struct result result = {.outcome = SBX_SETUP_FAILED,
                            .exit_code = SBX_STATUS_FAILED,
                            .message = error_message(error)};
    struct outgoing answer = {.type = MSG_RESULT, .codec = result_codec, .data = &result};
    (void)channel_send_blocking(&channel, &answer);
}

static void free_late(struct late_command *late)
{
    message_free(&late->message);
    free(late);
}

static void start_on_worker(void *argument)
{
    struct late_command *late = argument;
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    if (begin_and_send(late, &arena, &error) < 0)
        answer_for_keeper(late, error);
    free_late(late);
}

static int copy_message(const struct outgoing *start, struct message *copy)
{
    if (start->fd_count > MESSAGE_FDS_MAX)
        return fail_with(EMFILE);
    start->codec(&(struct codec){.out = &copy->body}, (void *)start->data);
    if (copy->body.failed)
        return fail_with(ENOMEM);
    for (size_t i = 0; i < start->fd_count; i++) {
        copy->fds[i] = fd_duplicate(start->fds[i]);
        if (copy->fds[i] < 0)
            return -1;
        copy->fd_count++;
    }
    return 0;
}

int late_start(sbx_process *process, const struct outgoing *start)
{
    struct late_command *late = calloc(1, sizeof *late);
    if (!late)
        return -1;
    late->process = process;
    if (copy_message(start, &late->message) < 0) {
        free_late(late);
        return -1;
    }
    worker_start(&process->worker, process->events, start_on_worker, late);
    return 0;
}
