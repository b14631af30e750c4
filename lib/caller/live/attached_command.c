/* Runs a command in another program's live sandbox. That program stands in for the keeper. */
#include "caller/run/file_commands.h"
#include "caller/run/start.h"
#include "caller/run/start_message.h"
#include "common/live/live_protocol.h"

#include <sys/epoll.h>
#include <termios.h>

static int watch_attached(sbx_process *process)
{
    process->events = epoll_create1(EPOLL_CLOEXEC);
    if (process->events < 0)
        return -1;
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (process_watch(process, process->outputs[i]) < 0)
            return -1;
    return process_watch(process, process->keeper.fd);
}

static int attach(sbx_process *process, const char *name, const sbx_command *command, bool terminal,
                  sbx_error **err)
{
    cleanup_start_message struct start_message message = START_MESSAGE_EMPTY;
    if (start_take_settings(process, command, err) < 0)
        return -1;
    if (!command->argv.count && !command->script)
        return fail(err, EINVAL, "there is no command to run");
    if (is_file_command(command))
        return fail(err, ENOTSUP, "a file command cannot be attached (run cat or tee)");
    process->keeper.fd = live_connect(name, NULL, err);
    if (process->keeper.fd < 0)
        return -1;
    if (start_message_add_streams(&message, process, command) < 0)
        return fail_errno(err, "cannot prepare the command's streams");
    if (message.arena.failed)
        return fail_memory(err);
    if (watch_attached(process) < 0)
        return fail_errno(err, "cannot watch the command");
    /* The keeper is about to take the terminal. This stops a caller that is in the background. */
    if (terminal)
        (void)tcdrain(message.fds.items[STDIN_FILENO]);
    struct live_request request = {.words = command->argv,
                                   .script = command->script,
                                   .shell = command->shell,
                                   .workdir = command->workdir,
                                   .variables = command->environment,
                                   .timeout = command->timeout,
                                   .terminal = terminal,
                                   .has_wide_terminal = command->has_terminal};
    if (live_request_send(&process->keeper, LIVE_RUN, request, message.fds.items,
                          message.fds.count) < 0)
        return fail_errno(err, "cannot reach the sandbox %s", name);
    input_feed(&process->input, process->events);
    return 0;
}

sbx_process *sbx_attach(const char *name, const sbx_command *command, unsigned flags,
                        sbx_error **err)
{
    sbx_process *process = process_new(NULL);
    if (!process) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    if (attach(process, name, command, flags & SBX_ATTACH_TERMINAL, err) == 0)
        return process;
    process_release(process);
    return NULL;
}
