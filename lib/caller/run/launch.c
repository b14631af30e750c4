/* Puts a command, its environment and its descriptors into one message for the keeper. */
#include "caller/run/process.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <termios.h>

struct start_message {
    struct arena arena;
    struct launch launch;
    VEC(int) fds;    /* The command's channel, then one for each of launch.fds. */
    int to_close[8]; /* Our copies of the command's ends. */
    size_t closing;
};

static void start_message_free(struct start_message *start)
{
    while (start->closing)
        fd_close(&start->to_close[--start->closing]);
    arena_free(&start->arena);
}

static int own(struct start_message *start, int fd)
{
    return start->to_close[start->closing++] = fd;
}

static void pass(struct start_message *start, int fd, struct passed_fd how)
{
    *vec_push(&start->arena, &start->launch.fds) = how;
    *vec_push(&start->arena, &start->fds) = fd;
}

/* Returns the command's end; *ours does not block. */
static int make_pipe(struct start_message *start, bool input, int *ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ours = ends[input];
    own(start, ends[!input]);
    return fd_set_nonblocking(*ours) < 0 ? -1 : ends[!input];
}

static bool is_kept(const struct settings *settings, int fd)
{
    each (kept, settings->keep_fds)
        if (*kept == fd)
            return true;
    return false;
}

static bool is_inherited(int stream)
{
    int flags = fcntl(stream, F_GETFD);
    return flags == 0 || (flags < 0 && errno != EBADF);
}

static int pass_stream(sbx_process *process, struct start_message *start,
                       const sbx_command *command, int stream)
{
    int fd = command->streams[stream];
    struct passed_fd how = {.number = stream, .as_is = true};
    if (stream == STDIN_FILENO && command->has_input) {
        fd = make_pipe(start, true, &process->input.writer);
        process->input.reader = fd < 0 ? -1 : fd_duplicate(fd);
        fd = process->input.reader < 0 ? -1 : fd;
    } else if (stream != STDIN_FILENO && command->captures && fd == STREAM_UNSET) {
        bool merged = stream == STDERR_FILENO && process->outputs[0] >= 0 &&
                      (command->capture_flags & SBX_CAPTURE_MERGED);
        fd = merged ? start->fds.items[start->fds.count - 1]
                    : make_pipe(start, false, &process->outputs[stream - 1]);
    } else if (fd == STREAM_NULL ||
               (fd == STREAM_UNSET && (command->captures || !is_inherited(stream)))) {
        /* A stream that is closed, or whose number one of our own descriptors has taken. */
        fd = own(start, open("/dev/null", O_RDWR | O_CLOEXEC));
    } else {
        how.as_is =
            fd == STREAM_UNSET && is_kept(&process->sandbox->pool->resolved.settings, stream);
        fd = fd == STREAM_UNSET ? stream : fd;
    }
    pass(start, fd, how);
    return fd < 0 || start->arena.failed ? -1 : 0;
}

static int pass_descriptors(sbx_process *process, struct start_message *start,
                            const sbx_command *command, const int script_files[SCRIPT_FILES])
{
    const struct settings *settings = &process->sandbox->pool->resolved.settings;
    int pair[2];
    if (channel_pair(pair) < 0)
        return -1;
    process->keeper.fd = pair[0];
    *vec_push(&start->arena, &start->fds) = own(start, pair[1]);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (pass_stream(process, start, command, stream) < 0)
            return -1;
    each (fd, settings->keep_fds)
        if (*fd > STDERR_FILENO)
            pass(start, *fd, (struct passed_fd){.number = *fd, .as_is = true});
    for (int i = 0; i < SCRIPT_FILES; i++)
        if (script_files[i] >= 0)
            pass(start, script_files[i],
                 (struct passed_fd){.number = SCRIPT_FIRST_FD + i, .as_is = true});
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        if (process->outputs[i] >= 0 && plan_is_session(&process->sandbox->plan))
            pass(start, process->outputs[i], (struct passed_fd){.orphan = true});
    return 0;
}

/* As in Docker, the arguments replace the image's command and follow its entrypoint. */
static void describe(sbx_process *process, struct start_message *start, const sbx_command *command)
{
    const struct resolved_policy *resolved = &process->sandbox->pool->resolved;
    const struct plan *plan = &process->sandbox->plan;
    struct launch *launch = &start->launch;
    const strings *parts[] = {&resolved->image.entrypoint,
                              command->argv.count ? &command->argv : &resolved->image.command};
    for (size_t i = 0; i < COUNT(parts) && !command->script; i++)
        each (word, *parts[i])
            *vec_push(&start->arena, &launch->argv) = *word;
    launch->environment = command_variables(&start->arena, command, &plan->environment);
    launch->workdir = plan->workdir;
    if (command->workdir)
        launch->workdir = path_clean(&start->arena, plan->workdir, command->workdir);
    process->timeout = command->timeout && resolved->settings.timeout
                           ? smaller(command->timeout, resolved->settings.timeout)
                           : command->timeout + resolved->settings.timeout;
    launch->timeout = process->timeout;
    launch->cpu_time = resolved->settings.cpu_time;
    launch->terminal = resolved->settings.terminal;
    launch->follow_violations = command->follows_violations;
}

static int check_numbers(const struct settings *settings, const int script_files[SCRIPT_FILES],
                         sbx_error **err)
{
    for (int i = 0; i < SCRIPT_FILES; i++)
        if (script_files[i] >= 0 && is_kept(settings, SCRIPT_FIRST_FD + i))
            return fail(err, EBUSY,
                        "a script needs descriptor %d for itself (give --keep-fd another)",
                        SCRIPT_FIRST_FD + i);
    return 0;
}

static int watch_command(const sbx_process *process)
{
    if (process_watch(process, process->keeper.fd) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(process->outputs); i++)
        if (process_watch(process, process->outputs[i]) < 0)
            return -1;
    return 0;
}

static void send_rest(void *sandbox)
{
    sandbox_flush(sandbox);
}

/* A session's keeper may be busy with another command, and its caller must not wait for that. */
static int send_command(sbx_process *process, const struct start_message *start, sbx_error **err)
{
    struct sandbox *sandbox = process->sandbox;
    struct outgoing message = {.type = MSG_START,
                               .codec = launch_codec,
                               .data = &start->launch,
                               .fds = start->fds.items,
                               .fd_count = start->fds.count};
    int queued = sandbox_post(sandbox, &message);
    if (queued < 0)
        return sandbox_unreachable(sandbox, err);
    if (queued && plan_is_session(&sandbox->plan))
        worker_start(&process->worker, process->events, send_rest, sandbox);
    else if (queued)
        sandbox_flush(sandbox);
    return 0;
}

/* With the pool's matches for its "**" globs, a session has nothing to search for itself. */
static int renew_hidden(struct start_message *start, const struct sandbox *sandbox, sbx_error **err)
{
    const struct resolved_policy *resolved = &sandbox->pool->resolved;
    if (!plan_is_session(&sandbox->plan) || !resolved->index)
        return 0;
    return resolved_hidden_now(&start->arena, resolved, &sandbox->plan, &start->launch.hidden, err);
}

int process_launch(sbx_process *process, const sbx_command *command, sbx_error **err)
{
    __attribute__((cleanup(start_message_free))) struct start_message start = {0};
    struct sandbox *sandbox = process->sandbox;
    int files[SCRIPT_FILES] = {-1, -1, -1};
    describe(process, &start, command);
    int result = command->script
                     ? script_prepare(&start.arena, sandbox, command, &start.launch, files, err)
                     : 0;
    own(&start, files[SCRIPT_TEXT]);
    own(&start, files[SCRIPT_PRELUDE]);
    process->shell_state = files[SCRIPT_NEW_STATE];
    if (result < 0)
        return -1;
    process->command.workdir = arena_copy(&process->arena, start.launch.workdir);
    if (check_numbers(&sandbox->pool->resolved.settings, files, err) < 0)
        return -1;
    if (renew_hidden(&start, sandbox, err) < 0)
        return -1;
    if (!start.launch.argv.count && !start.arena.failed)
        return fail(err, EINVAL, "there is no command to run (give one after the options)");
    if (pass_descriptors(process, &start, command, files) < 0 && !start.arena.failed)
        return fail_errno(err, "cannot prepare the command's streams");
    if (start.arena.failed || process->arena.failed || command->arena.failed ||
        command->input.failed)
        return fail_memory(err);
    /* Nothing may fail once the command is sent: the caller would believe that it did not run. */
    if (watch_command(process) < 0)
        return fail_errno(err, "cannot watch the command");
    /* The keeper is about to take the terminal. From the background, this stops us instead. */
    if (start.launch.terminal)
        (void)tcdrain(start.fds.items[1]);
    return send_command(process, &start, err);
}
