/* Chooses the descriptors that a command starts with. */
#include "caller/run/start_message.h"

#include "common/base/file.h"
#include "common/live/live_protocol.h"

enum { READ_END, WRITE_END };

void start_message_free(struct start_message *message)
{
    fd_close(&message->channel);
    for (size_t i = 0; i < COUNT(message->streams); i++)
        fd_close(&message->streams[i]);
    for (size_t i = 0; i < SCRIPT_FILES; i++)
        fd_close(&message->script_files[i]);
    arena_free(&message->arena);
}

static bool is_kept(const struct settings *settings, int fd)
{
    each (kept, settings->keep_fds)
        if (*kept == fd)
            return true;
    return false;
}

int start_message_check_numbers(const struct start_message *message,
                                const struct settings *settings, sbx_error **err)
{
    for (int i = 0; i < SCRIPT_FILES; i++)
        if (message->script_files[i] >= 0 && is_kept(settings, SCRIPT_FIRST_FD + i))
            return fail(err, EBUSY,
                        "a script needs descriptor %d for itself (give --keep-fd another)",
                        SCRIPT_FIRST_FD + i);
    return 0;
}

static void pass(struct start_message *message, int fd, struct passed_fd how)
{
    *vec_push(&message->arena, &message->launch.fds) = how;
    *vec_push(&message->arena, &message->fds) = fd;
}

/* Gives the command `fd` itself, which the keeper never replaces by a pipe of its own. */
static void pass_as_is(struct start_message *message, int fd, int number)
{
    pass(message, fd, (struct passed_fd){.number = number, .as_is = true});
}

static int pass_input_pipe(struct start_message *message, struct input *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    message->streams[STDIN_FILENO] = ends[READ_END];
    input->writer = ends[WRITE_END];
    if (fd_set_nonblocking(input->writer) < 0)
        return -1;
    input->reader = fd_duplicate(ends[READ_END]);
    if (input->reader < 0)
        return -1;
    pass_as_is(message, ends[READ_END], STDIN_FILENO);
    return 0;
}

static int pass_output_pipe(struct start_message *message, int stream, int *reader)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    message->streams[stream] = ends[WRITE_END];
    *reader = ends[READ_END];
    if (fd_set_nonblocking(*reader) < 0)
        return -1;
    pass_as_is(message, ends[WRITE_END], stream);
    return 0;
}

static int pass_null(struct start_message *message, int stream)
{
    message->streams[stream] = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (message->streams[stream] < 0)
        return -1;
    pass_as_is(message, message->streams[stream], stream);
    return 0;
}

static int pass_captured(struct start_message *message, sbx_process *process,
                         const sbx_command *command, int stream)
{
    if (stream == STDIN_FILENO)
        return pass_null(message, stream);
    if (stream == STDOUT_FILENO)
        return pass_output_pipe(message, stream, &process->outputs[OUTPUT_STANDARD]);
    bool captures_output = process->outputs[OUTPUT_STANDARD] >= 0;
    if (captures_output && (command->capture_flags & SBX_CAPTURE_MERGED)) {
        pass_as_is(message, message->streams[STDOUT_FILENO], stream);
        return 0;
    }
    return pass_output_pipe(message, stream, &process->outputs[OUTPUT_ERRORS]);
}

/*
 * If the caller has closed a standard stream, one of the library's own descriptors may have taken
 * its number. Those are all close-on-exec, and must not reach the command.
 */
static bool is_callers_stream(int stream)
{
    int flags = fcntl(stream, F_GETFD);
    if (flags < 0)
        return errno != EBADF;
    return flags == 0;
}

static int pass_stream(struct start_message *message, sbx_process *process,
                       const sbx_command *command, int stream)
{
    int given = command->streams[stream];
    if (stream == STDIN_FILENO && command->has_input)
        return pass_input_pipe(message, &process->input);
    if (given == STREAM_NULL)
        return pass_null(message, stream);
    if (given != STREAM_UNSET) {
        pass(message, given, (struct passed_fd){.number = stream});
        return 0;
    }
    if (command->captures)
        return pass_captured(message, process, command, stream);
    if (!is_callers_stream(stream))
        return pass_null(message, stream);
    bool as_is = process->sandbox && is_kept(&process->sandbox->pool->resolved.settings, stream);
    pass(message, stream, (struct passed_fd){.number = stream, .as_is = as_is});
    return 0;
}

static int pass_channel(struct start_message *message, sbx_process *process)
{
    int pair[2];
    if (channel_pair(pair) < 0)
        return -1;
    process->keeper.fd = pair[0];
    message->channel = pair[1];
    *vec_push(&message->arena, &message->fds) = message->channel;
    return 0;
}

/* A session's background processes may write after the report, so the keeper drains the pipes. */
static void pass_pipes_to_drain(struct start_message *message, const sbx_process *process)
{
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (process->outputs[i] >= 0)
            pass(message, process->outputs[i], (struct passed_fd){.orphan = true});
}

int start_message_add_streams(struct start_message *message, sbx_process *process,
                              const sbx_command *command)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (pass_stream(message, process, command, stream) < 0)
            return -1;
    return 0;
}

int start_message_add_fds(struct start_message *message, sbx_process *process,
                          const sbx_command *command)
{
    if (pass_channel(message, process) < 0)
        return -1;
    if (start_message_add_streams(message, process, command) < 0)
        return -1;
    for (size_t i = 0; i < command->attachment.file_count; i++)
        pass_as_is(message, command->attachment.files[i], LIVE_FIRST_FILE_FD + (int)i);
    each (fd, process->sandbox->pool->resolved.settings.keep_fds)
        if (*fd > STDERR_FILENO)
            pass_as_is(message, *fd, *fd);
    for (int i = 0; i < SCRIPT_FILES; i++)
        if (message->script_files[i] >= 0)
            pass_as_is(message, message->script_files[i], SCRIPT_FIRST_FD + i);
    if (plan_is_session(&process->sandbox->plan))
        pass_pipes_to_drain(message, process);
    return 0;
}
