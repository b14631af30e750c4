/* Decides how each stream reaches the command, and runs the pumps. */
#include "keeper/streams.h"

#include "common/base/file.h"

#include <signal.h>
#include <sys/ioctl.h>

void streams_init(struct streams *streams, bool for_guest)
{
    *streams = (struct streams){.for_guest = for_guest,
                                .orphans = {-1, -1},
                                .input_file = -1,
                                .input_pipe = -1,
                                .callers = {-1, -1},
                                .master = -1,
                                .raw_terminal = -1};
}

static struct pump *output_pump(struct streams *streams, int stream)
{
    return &streams->outputs[stream - STDOUT_FILENO];
}

/* The stream that carries standard error. It is the last one with a descriptor of its own. */
static int error_stream(const struct streams *streams)
{
    if (streams->merged)
        return STDOUT_FILENO;
    return STDERR_FILENO;
}

/* Opening /dev/stdout checks the pipe's mode, and the command may be another user on the host. */
static void let_reopen(int pipe, int stream)
{
    struct stat status;
    if (!is_plain_pipe(pipe))
        return;
    if (fstat(pipe, &status) < 0)
        return;
    mode_t for_others = stream == STDIN_FILENO ? S_IROTH : S_IWOTH;
    (void)fchmod(pipe, (status.st_mode & 0777) | for_others);
}

/* Puts a pipe in place of *fd, and pumps between the two. */
static int interpose_pipe(struct streams *streams, int stream, int *fd, mode_t type)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int reader = ends[0];
    int writer = ends[1];
    if (stream != STDIN_FILENO) {
        (void)fd_set_nonblocking(reader);
        pump_start(output_pump(streams, stream), reader, *fd);
        *fd = writer;
        return 0;
    }
    (void)fd_set_nonblocking(writer);
    if (S_ISREG(type)) {
        streams->input_file = fd_duplicate(*fd);
        streams->input_pipe = fd_duplicate(reader);
    }
    pump_start(&streams->input, *fd, writer);
    *fd = reader;
    return 0;
}

/* streams.h gives the reasons. */
static bool needs_pump(const struct streams *streams, int stream, int fd, mode_t type)
{
    bool guest_output = streams->for_guest && stream != STDIN_FILENO;
    if (S_ISCHR(type))
        return guest_output;
    if (guest_output && access_mode(fd) == O_RDONLY)
        return true;
    if (stream == error_stream(streams))
        return true;
    return !is_plain_pipe(fd);
}

/* With a write-only /dev/null as its input, a command fails only if it reads, as outside. */
static int replace_unreadable_input(int *fd, sbx_error **err)
{
    int unreadable = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (unreadable < 0)
        return fail_errno(err, "cannot pass standard input");
    close(*fd);
    *fd = unreadable;
    return 0;
}

static int connect_stream(struct streams *streams, int stream, int *fd, sbx_error **err)
{
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return fail_errno(err, "cannot pass standard stream %d", stream);
    if (S_ISDIR(status.st_mode))
        return fail(err, EISDIR, "cannot pass standard stream %d: %s", stream, strerror(EISDIR));
    if (needs_pump(streams, stream, *fd, status.st_mode)) {
        bool unreadable = stream == STDIN_FILENO && access_mode(*fd) == O_WRONLY;
        if (unreadable && !streams->for_guest)
            return replace_unreadable_input(fd, err);
        if (interpose_pipe(streams, stream, fd, status.st_mode) < 0)
            return fail_errno(err, "cannot make a pipe for standard stream %d", stream);
    }
    let_reopen(*fd, stream);
    return 0;
}

/* One pipe for both outputs keeps the order of what is written to them. */
static bool can_merge_outputs(const struct passed_fd *passed, const int *fds)
{
    if (passed[STDOUT_FILENO].as_is || passed[STDERR_FILENO].as_is)
        return false;
    if (!fd_same_file(fds[STDOUT_FILENO], fds[STDERR_FILENO]))
        return false;
    bool output_writable = access_mode(fds[STDOUT_FILENO]) != O_RDONLY;
    bool errors_writable = access_mode(fds[STDERR_FILENO]) != O_RDONLY;
    return output_writable == errors_writable;
}

/* The caller sends the three standard streams first. */
static int connect_standard(struct streams *streams, const struct passed_fd *passed, int *fds,
                            sbx_error **err)
{
    streams->merged = can_merge_outputs(passed, fds);
    for (int stream = STDIN_FILENO; stream <= error_stream(streams); stream++) {
        if (passed[stream].as_is)
            let_reopen(fds[stream], stream);
        else if (connect_stream(streams, stream, &fds[stream], err) < 0)
            return -1;
    }
    if (streams->merged && dup3(fds[STDOUT_FILENO], fds[STDERR_FILENO], O_CLOEXEC) < 0)
        return fail_errno(err, "cannot join standard error to standard output");
    struct pump *errors = output_pump(streams, error_stream(streams));
    errors->tail = &streams->error_tail;
    streams->sees_errors = errors->active;
    return 0;
}

static struct winsize callers_size(const struct streams *streams)
{
    struct winsize size = {0};
    if (ioctl(streams->callers[1], TIOCGWINSZ, &size) < 0)
        (void)ioctl(streams->callers[0], TIOCGWINSZ, &size);
    if (!size.ws_row)
        return (struct winsize){.ws_row = 24, .ws_col = 80};
    return size;
}

/* The command gets a terminal of its own later, and none of the caller's standard streams. */
static void keep_callers_terminal(struct streams *streams, struct launch *launch, int *fds)
{
    streams->callers[0] = fd_take(&fds[STDIN_FILENO]);
    streams->callers[1] = fd_take(&fds[STDOUT_FILENO]);
    fd_close(&fds[STDERR_FILENO]);
    if (launch->columns)
        return;
    struct winsize size = callers_size(streams);
    launch->rows = size.ws_row;
    launch->columns = size.ws_col;
}

static void keep_orphans(struct streams *streams, const struct launch *launch, int *fds)
{
    size_t count = 0;
    for (size_t i = 0; i < launch->fds.count; i++)
        if (launch->fds.items[i].orphan && count < ORPHANS_MAX)
            streams->orphans[count++] = fd_take(&fds[i]);
}

/* Takes the descriptors that the keeper has kept or closed out of both lists. */
static void drop_taken_descriptors(struct launch *launch, struct message *message)
{
    size_t kept = 0;
    for (size_t i = 0; i < launch->fds.count; i++) {
        int fd = fd_take(&message->fds[i]);
        if (fd < 0)
            continue;
        launch->fds.items[kept] = launch->fds.items[i];
        message->fds[kept] = fd;
        kept++;
    }
    launch->fds.count = kept;
    message->fd_count = kept;
}

int streams_connect(struct streams *streams, struct launch *launch, struct message *message,
                    sbx_error **err)
{
    if (launch->fds.count < 3 || launch->fds.count != message->fd_count)
        return fail(err, EBADMSG, "the command came without its streams");
    streams->keeps_outputs = launch->is_for_shell;
    /* A guest's own keeper makes the terminal. */
    if (launch->terminal && !streams->for_guest)
        keep_callers_terminal(streams, launch, message->fds);
    else if (connect_standard(streams, launch->fds.items, message->fds, err) < 0)
        return -1;
    keep_orphans(streams, launch, message->fds);
    drop_taken_descriptors(launch, message);
    return 0;
}

/* The pump gets descriptors of its own, since the two directions end at different times. */
static int start_with_copies(struct pump *pump, int from, int to)
{
    cleanup_fd int source = fd_duplicate(from);
    if (source < 0)
        return -1;
    int destination = fd_duplicate(to);
    if (destination < 0)
        return -1;
    pump_start(pump, fd_take(&source), destination);
    pump->from_terminal = isatty(from);
    return 0;
}

/* The command's own terminal echoes and edits lines, so the caller's must pass every key on. */
static void make_callers_terminal_raw(struct streams *streams)
{
    if (tcgetattr(streams->callers[0], &streams->saved) < 0)
        return;
    struct termios raw = streams->saved;
    cfmakeraw(&raw);
    streams->raw_terminal = streams->callers[0];
    (void)tcsetattr(streams->raw_terminal, TCSANOW, &raw);
    streams->input.key = streams->saved.c_cc[VSUSP];
}

static void restore_callers_terminal(struct streams *streams)
{
    if (streams->raw_terminal >= 0)
        (void)tcsetattr(streams->raw_terminal, TCSANOW, &streams->saved);
    streams->raw_terminal = -1;
}

int streams_attach_terminal(struct streams *streams, int master)
{
    streams->master = master;
    if (fd_set_nonblocking(master) < 0)
        return -1;
    if (start_with_copies(&streams->input, streams->callers[0], master) < 0)
        return -1;
    if (start_with_copies(&streams->outputs[0], master, streams->callers[1]) < 0)
        return -1;
    make_callers_terminal_raw(streams);
    streams->input.to_terminal = true;
    streams->outputs[0].tail = &streams->error_tail;
    streams->sees_errors = true;
    return 0;
}

void streams_resize(const struct streams *streams)
{
    struct winsize size = callers_size(streams);
    (void)ioctl(streams->master, TIOCSWINSZ, &size);
}

void streams_suspend(struct streams *streams)
{
    /* A full-screen program has just left its screen, which must show before the shell's prompt. */
    pump_flush(&streams->outputs[0]);
    streams->input.paused = true;
    streams->input.key_seen_at = 0;
    restore_callers_terminal(streams);
}

void streams_resume(struct streams *streams)
{
    if (!streams->input.paused || !streams->input.active)
        return;
    streams->input.paused = false;
    make_callers_terminal_raw(streams);
    /* Meanwhile it was the shell that heard of a new size. */
    streams_resize(streams);
}

#define PUMPS(streams)                                                                             \
    {                                                                                              \
        &(streams)->input, &(streams)->outputs[0], &(streams)->outputs[1], &(streams)->drains[0],  \
            &(streams)->drains[1]                                                                  \
    }

void streams_watch(const struct streams *streams, struct watch *watch)
{
    const struct pump *pumps[] = PUMPS(streams);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_watch(pumps[i], watch);
}

void streams_step(struct streams *streams, const struct watch *watch)
{
    struct pump *pumps[] = PUMPS(streams);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_step(pumps[i], watch);
    /* Nobody will read the command's terminal again. A hang-up keeps it from waiting for ever. */
    if (streams->master >= 0 && streams->outputs[0].write_error) {
        pump_stop(&streams->input);
        fd_close(&streams->master);
        streams->hung_up = true;
    }
}

/* The next reader of the file goes on where the command stopped, as in a `while read` loop. */
static void rewind_input_file(struct streams *streams)
{
    int unread = 0;
    if (ioctl(streams->input_pipe, FIONREAD, &unread) < 0)
        return;
    size_t left_over = (size_t)unread + streams->input.held.length;
    (void)lseek(streams->input_file, -(off_t)left_over, SEEK_CUR);
    streams->input_left_over = left_over > 0;
}

static void stop_input(struct streams *streams)
{
    if (streams->input_file >= 0)
        rewind_input_file(streams);
    fd_close(&streams->input_file);
    fd_close(&streams->input_pipe);
    pump_stop(&streams->input);
}

void streams_settle(struct streams *streams)
{
    stop_input(streams);
    pump_settle(&streams->outputs[0]);
    pump_settle(&streams->outputs[1]);
}

bool streams_settled(const struct streams *streams)
{
    return pump_settled(&streams->outputs[0]) && pump_settled(&streams->outputs[1]);
}

static void report_output(struct pump *pump, const char *name, struct arena *arena,
                          struct result *result)
{
    pump_check_close(pump);
    int code = pump->write_error;
    if (!code)
        code = pump->read_error;
    if (code)
        result_fail(arena, result,
                    arena_printf(arena, "cannot write %s: %s (some of the output is lost)", name,
                                 strerror(code)));
    else if (!pump_settled(pump))
        result_fail(arena, result,
                    arena_printf(arena,
                                 "the end of %s is lost: its reader had not taken it when the run "
                                 "had to end (read it sooner, or raise --timeout)",
                                 name));
}

void streams_report(struct streams *streams, struct arena *arena, struct result *result)
{
    /* That SIGHUP came from the keeper, so it is not the command's own status. */
    if (streams->hung_up && result->exit_code == 128 + SIGHUP)
        result->exit_code = SBX_STATUS_FAILED;
    /* The pump reads ahead, and an error in a part that the command never came to is harmless. */
    if (streams->input.read_error && !streams->input_left_over)
        result_fail(arena, result,
                    arena_printf(arena,
                                 "cannot read standard input: %s (to the command, the input "
                                 "seemed to end there)",
                                 strerror(streams->input.read_error)));
    report_output(&streams->outputs[0], "standard output", arena, result);
    report_output(&streams->outputs[1], "standard error", arena, result);
}

void streams_restore(struct streams *streams)
{
    restore_callers_terminal(streams);
    fd_close(&streams->callers[0]);
    fd_close(&streams->callers[1]);
}

void streams_orphan(struct streams *streams)
{
    for (size_t i = 0; i < ORPHANS_MAX; i++) {
        if (streams->orphans[i] >= 0)
            pump_start(&streams->drains[i], fd_take(&streams->orphans[i]), -1);
        if (streams->outputs[i].active && !streams->keeps_outputs)
            fd_close(&streams->outputs[i].to);
    }
}

bool streams_busy(const struct streams *streams)
{
    const struct pump *pumps[] = PUMPS(streams);
    for (size_t i = 0; i < COUNT(pumps); i++)
        if (pumps[i]->active)
            return true;
    return false;
}

void streams_close(struct streams *streams)
{
    struct pump *pumps[] = PUMPS(streams);
    stop_input(streams);
    streams_restore(streams);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_stop(pumps[i]);
    for (size_t i = 0; i < ORPHANS_MAX; i++)
        fd_close(&streams->orphans[i]);
    fd_close(&streams->master);
    buf_free(&streams->error_tail);
}
