/* Decides how each stream reaches the command, and runs the relays. */
#include "keeper/streams.h"

#include "base/file.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

void streams_init(struct streams *streams)
{
    *streams = (struct streams){.orphans = {-1, -1},
                                .input_file = -1,
                                .input_pipe = -1,
                                .callers = {-1, -1},
                                .master = -1,
                                .raw_terminal = -1};
}

static bool is_plain_pipe(int fd)
{
    struct statfs where;
    return fstatfs(fd, &where) == 0 && where.f_type == PIPEFS_MAGIC;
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

static int connect_stream(struct streams *streams, int stream, int *fd, bool carries_errors,
                          sbx_error **err)
{
    struct stat status;
    if (fstat(*fd, &status) < 0 || (S_ISDIR(status.st_mode) && (errno = EISDIR)))
        return fail_errno(err, "cannot pass standard stream %d", stream);
    if (!S_ISCHR(status.st_mode) && (carries_errors || !is_plain_pipe(*fd))) {
        if (relay(streams, stream, fd, status.st_mode) < 0)
            return fail_errno(err, "cannot make a pipe for standard stream %d", stream);
        if (carries_errors)
            streams->outputs[stream - 1].tail = &streams->error_tail;
        streams->sees_errors |= carries_errors;
    }
    let_reopen(*fd, stream);
    return 0;
}

/* The caller sends the three standard streams first. */
static int connect_standard(struct streams *streams, const struct passed_fd *passed, int *fds,
                            sbx_error **err)
{
    /* One pipe for both keeps their order. */
    bool merged = !passed[1].as_is && !passed[2].as_is && fd_same_file(fds[1], fds[2]);
    for (int stream = 0; stream < (merged ? 2 : 3); stream++) {
        if (passed[stream].as_is)
            let_reopen(fds[stream], stream);
        else if (connect_stream(streams, stream, &fds[stream], stream == (merged ? 1 : 2), err) < 0)
            return -1;
    }
    if (merged && dup3(fds[1], fds[2], O_CLOEXEC) < 0)
        return fail_errno(err, "cannot join standard error to standard output");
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

void streams_attach_terminal(struct streams *streams, int master)
{
    streams->master = master;
    (void)fd_set_nonblocking(master);
    if (tcgetattr(streams->callers[0], &streams->saved) == 0) {
        struct termios raw = streams->saved;
        cfmakeraw(&raw);
        streams->raw_terminal = streams->callers[0];
        (void)tcsetattr(streams->raw_terminal, TCSANOW, &raw);
    }
    pump_start(&streams->input, fd_duplicate(streams->callers[0]), fd_duplicate(master));
    pump_start(&streams->outputs[0], fd_duplicate(master), fd_duplicate(streams->callers[1]));
    streams->input.to_terminal = true;
    streams->outputs[0].tail = &streams->error_tail;
    streams->sees_errors = true;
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
}

/* The next reader of the file goes on where the command stopped, as in a `while read` loop. */
static void hand_back_input(struct streams *streams)
{
    int unread = 0;
    if (streams->input_file >= 0 && ioctl(streams->input_pipe, FIONREAD, &unread) == 0)
        (void)lseek(streams->input_file, -(off_t)((size_t)unread + streams->input.held.length),
                    SEEK_CUR);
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
