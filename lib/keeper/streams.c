/* Decides how each stream reaches the command, and runs the relays. */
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

/* Opening /dev/stdout checks the pipe's mode, and the command may be another user on the host. */
static void let_reopen(int pipe, int stream)
{
    struct stat status;
    if (is_plain_pipe(pipe) && fstat(pipe, &status) == 0)
        (void)fchmod(pipe, (status.st_mode & 0777) | (stream == STDIN_FILENO ? S_IROTH : S_IWOTH));
}

/* Puts a pipe in place of *fd. */
static int relay(struct streams *streams, int stream, int *fd, mode_t type)
{
    int ends[2];
    bool input = stream == STDIN_FILENO;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    (void)fd_set_nonblocking(ends[input]);
    if (input && S_ISREG(type)) {
        streams->input_file = fd_duplicate(*fd);
        streams->input_pipe = fd_duplicate(ends[0]);
    }
    if (input)
        pump_start(&streams->input, *fd, ends[1]);
    else
        pump_start(&streams->outputs[stream - 1], ends[0], *fd);
    *fd = ends[!input];
    return 0;
}

static bool needs_relay(const struct streams *streams, int stream, int fd, mode_t type)
{
    bool guest_output = streams->for_guest && stream != STDIN_FILENO;
    if (S_ISCHR(type))
        return guest_output;
    if (guest_output && access_mode(fd) == O_RDONLY)
        return true;
    bool carries_errors = stream == (streams->merged ? STDOUT_FILENO : STDERR_FILENO);
    return carries_errors || !is_plain_pipe(fd);
}

/* With this in its place, only a command that does read fails, and it is told why, as outside. */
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
    if (needs_relay(streams, stream, *fd, status.st_mode)) {
        bool unreadable = stream == STDIN_FILENO && access_mode(*fd) == O_WRONLY;
        if (unreadable && !streams->for_guest)
            return replace_unreadable_input(fd, err);
        if (relay(streams, stream, fd, status.st_mode) < 0)
            return fail_errno(err, "cannot make a pipe for standard stream %d", stream);
    }
    let_reopen(*fd, stream);
    return 0;
}

/* The caller sends the three standard streams first. */
static int connect_standard(struct streams *streams, const struct passed_fd *passed, int *fds,
                            sbx_error **err)
{
    /* One pipe for both keeps their order. */
    if (!passed[1].as_is && !passed[2].as_is && fd_same_file(fds[1], fds[2]))
        streams->merged = (access_mode(fds[1]) == O_RDONLY) == (access_mode(fds[2]) == O_RDONLY);
    int last = streams->merged ? STDOUT_FILENO : STDERR_FILENO;
    for (int stream = 0; stream <= last; stream++) {
        if (passed[stream].as_is)
            let_reopen(fds[stream], stream);
        else if (connect_stream(streams, stream, &fds[stream], err) < 0)
            return -1;
    }
    if (streams->merged && dup3(fds[1], fds[2], O_CLOEXEC) < 0)
        return fail_errno(err, "cannot join standard error to standard output");
    struct pump *errors = &streams->outputs[last - 1];
    errors->tail = &streams->error_tail;
    streams->sees_errors = errors->active;
    return 0;
}

static struct winsize callers_size(const struct streams *streams)
{
    struct winsize size = {0};
    if (ioctl(streams->callers[1], TIOCGWINSZ, &size) < 0)
        (void)ioctl(streams->callers[0], TIOCGWINSZ, &size);
    return size.ws_row ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

int streams_connect(struct streams *streams, struct launch *launch, struct message *message,
                    sbx_error **err)
{
    if (launch->fds.count < 3 || launch->fds.count != message->fd_count)
        return fail(err, EBADMSG, "the command came without its streams");
    if (launch->terminal) {
        streams->callers[0] = fd_take(&message->fds[0]);
        streams->callers[1] = fd_take(&message->fds[1]);
        fd_close(&message->fds[2]);
        launch->rows = callers_size(streams).ws_row;
        launch->columns = callers_size(streams).ws_col;
    } else if (connect_standard(streams, launch->fds.items, message->fds, err) < 0) {
        return -1;
    }
    size_t kept = 0, orphans = 0;
    for (size_t i = 0; i < launch->fds.count; i++) {
        if (launch->fds.items[i].orphan && orphans < ORPHANS_MAX)
            streams->orphans[orphans++] = fd_take(&message->fds[i]);
        if (message->fds[i] < 0)
            continue;
        launch->fds.items[kept] = launch->fds.items[i];
        message->fds[kept++] = fd_take(&message->fds[i]);
    }
    launch->fds.count = message->fd_count = kept;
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

int streams_attach_terminal(struct streams *streams, int master)
{
    streams->master = master;
    if (fd_set_nonblocking(master) < 0)
        return -1;
    if (start_with_copies(&streams->input, streams->callers[0], master) < 0)
        return -1;
    if (start_with_copies(&streams->outputs[0], master, streams->callers[1]) < 0)
        return -1;
    if (tcgetattr(streams->callers[0], &streams->saved) == 0) {
        struct termios raw = streams->saved;
        cfmakeraw(&raw);
        streams->raw_terminal = streams->callers[0];
        (void)tcsetattr(streams->raw_terminal, TCSANOW, &raw);
    }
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
static void hand_back_input(struct streams *streams)
{
    int unread = 0;
    if (streams->input_file >= 0 && ioctl(streams->input_pipe, FIONREAD, &unread) == 0) {
        size_t left_over = (size_t)unread + streams->input.held.length;
        (void)lseek(streams->input_file, -(off_t)left_over, SEEK_CUR);
        streams->input_left_over = left_over > 0;
    }
    fd_close(&streams->input_file);
    fd_close(&streams->input_pipe);
    pump_stop(&streams->input);
}

void streams_settle(struct streams *streams)
{
    hand_back_input(streams);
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
    int code = pump->write_error ? pump->write_error : pump->read_error;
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
    if (streams->hung_up && result->exit_code == 128 + SIGHUP)
        result->exit_code = SBX_STATUS_FAILED;
    /* The relay reads ahead, and an error in a part that the command never came to is harmless. */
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
    if (streams->raw_terminal >= 0)
        (void)tcsetattr(streams->raw_terminal, TCSANOW, &streams->saved);
    streams->raw_terminal = -1;
    fd_close(&streams->callers[0]);
    fd_close(&streams->callers[1]);
}

void streams_orphan(struct streams *streams)
{
    for (size_t i = 0; i < ORPHANS_MAX; i++) {
        if (streams->orphans[i] >= 0)
            pump_start(&streams->drains[i], fd_take(&streams->orphans[i]), -1);
        if (streams->outputs[i].active)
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
    hand_back_input(streams);
    streams_restore(streams);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_stop(pumps[i]);
    for (size_t i = 0; i < ORPHANS_MAX; i++)
        fd_close(&streams->orphans[i]);
    fd_close(&streams->master);
    buf_free(&streams->error_tail);
}
