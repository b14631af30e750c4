/* Moves bytes between two descriptors of any kind, and remembers why if it cannot. */
#include "keeper/pump.h"

#include "common/base/file.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#define CTRL_D "\4"

enum {
    CHUNK = 64 * 1024,
    TAIL_SIZE = 4096,
    /* So that an endless stream does not keep the keeper from its deadlines. */
    CHUNKS_PER_STEP = 16
};

bool is_plain_pipe(int fd)
{
    struct statfs where;
    if (fstatfs(fd, &where) < 0)
        return false;
    return where.f_type == PIPEFS_MAGIC;
}

int access_mode(int fd)
{
    return fcntl(fd, F_GETFL) & O_ACCMODE;
}

static mode_t file_type(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return 0;
    return status.st_mode & S_IFMT;
}

/*
 * A command may be able to open a named FIFO too, and take the data or the room that poll has just
 * promised. O_NONBLOCK on the caller's own descriptor would change it for the caller, so the FIFO
 * is opened again. Returns -1 for any other file.
 */
static int reopen_fifo(int fd)
{
    char path[32];
    if (file_type(fd) != S_IFIFO || is_plain_pipe(fd))
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, access_mode(fd) | O_NONBLOCK | O_CLOEXEC);
}

void pump_start(struct pump *pump, int from, int to)
{
    /* `from` is still the one to poll: a new reader is not told of a writer that left before. */
    *pump = (struct pump){.from = from, .to = to, .fifo = reopen_fifo(from), .active = true};
    int writer = reopen_fifo(to);
    if (writer >= 0) {
        close(to);
        pump->to = writer;
    }
}

static void record_write_error(struct pump *pump, int code)
{
    bool reader_left = code == EPIPE || code == ECONNRESET;
    if (reader_left)
        return;
    if (!pump->write_error)
        pump->write_error = code;
}

static void close_destination(struct pump *pump, int fd)
{
    if (fd < 0)
        return;
    if (close(fd) < 0 && errno != EINTR)
        record_write_error(pump, errno);
}

void pump_check_close(struct pump *pump)
{
    if (pump->active && pump->to >= 0)
        close_destination(pump, fd_duplicate(pump->to));
}

void pump_stop(struct pump *pump)
{
    if (!pump->active)
        return;
    fd_close(&pump->from);
    fd_close(&pump->fifo);
    close_destination(pump, fd_take(&pump->to));
    buf_free(&pump->held);
    pump->active = false;
}

void pump_watch(const struct pump *pump, struct watch *watch)
{
    if (!pump->active || pump->paused)
        return;
    if (pump->held.length) {
        watch_add(watch, pump->to, POLLOUT);
        return;
    }
    if (!pump->hung_up)
        watch_add(watch, pump->to, 0);
    watch_add(watch, pump->from, POLLIN);
    if (pump->settling)
        watch_until(watch, 0);
}

/* The errno to act on after a write that took nothing. */
static int write_failure(const struct pump *pump, ssize_t wrote)
{
    /* A device that takes nothing and gives no reason would be asked for ever. */
    if (wrote == 0)
        return ENOSPC;
    /* After a hang-up, poll never says when there is room again. */
    if (errno == EAGAIN && pump->hung_up)
        return EIO;
    return errno;
}

/* Writes what is held. Returns whether the pump is ready for more. */
static bool deliver(struct pump *pump)
{
    if (pump->to < 0)
        buf_truncate(&pump->held, 0);
    while (pump->held.length) {
        ssize_t wrote = fd_write_some(pump->to, pump->held.data, pump->held.length);
        if (wrote > 0) {
            buf_drop(&pump->held, (size_t)wrote);
            continue;
        }
        int code = write_failure(pump, wrote);
        if (!fd_error_is_temporary(code)) {
            record_write_error(pump, code);
            pump_stop(pump);
        }
        return false;
    }
    if (pump->from < 0)
        pump_stop(pump);
    return pump->active;
}

static ssize_t read_without_waiting(const struct pump *pump, char *chunk, size_t size)
{
    if (!fd_ready(pump->from, POLLIN, 0))
        return fail_with(EAGAIN);
    if (pump->fifo >= 0)
        return read(pump->fifo, chunk, size);
    if (file_type(pump->from) == S_IFSOCK)
        return recv(pump->from, chunk, size, MSG_DONTWAIT);
    return read(pump->from, chunk, size);
}

/* `code` is an errno, or 0 for the end of the file. */
static void end_input(struct pump *pump, int code)
{
    bool terminal_closed = code == EIO && pump->from_terminal;
    if (!terminal_closed)
        pump->read_error = code;
    fd_close(&pump->from);
    if (!pump->to_terminal)
        return;
    /* The first Ctrl-D after a partial line only sends that line. */
    if (pump->mid_line)
        buf_puts(&pump->held, CTRL_D);
    buf_puts(&pump->held, CTRL_D);
}

static void hold(struct pump *pump, const char *chunk, size_t size)
{
    pump->mid_line = chunk[size - 1] != '\n';
    if (pump->key && memchr(chunk, pump->key, size))
        pump->key_seen_at = clock_now();
    pump->left_to_settle -= smaller(pump->left_to_settle, size);
    if (!pump->left_to_settle)
        pump->settling = false;
    if (pump->tail)
        buf_add_tail(pump->tail, chunk, size, TAIL_SIZE);
    if (pump->to >= 0)
        buf_add(&pump->held, chunk, size);
    if (pump->held.failed)
        end_input(pump, ENOMEM);
}

/* Reads one chunk. Returns whether there is something new to deliver, which may be the end. */
static bool fetch(struct pump *pump)
{
    char chunk[CHUNK];
    ssize_t got = read_without_waiting(pump, chunk, sizeof chunk);
    if (got < 0 && fd_error_is_temporary(errno)) {
        pump->settling = false;
        return false;
    }
    if (got < 0)
        end_input(pump, errno);
    else if (got == 0)
        end_input(pump, 0);
    else
        hold(pump, chunk, (size_t)got);
    return true;
}

static void transfer(struct pump *pump)
{
    if (!deliver(pump))
        return;
    for (int count = 0; count < CHUNKS_PER_STEP; count++) {
        if (!fetch(pump))
            return;
        if (!deliver(pump))
            return;
    }
}

static bool can_lose_its_reader(int fd)
{
    mode_t type = file_type(fd);
    if (type != S_IFIFO && type != S_IFSOCK)
        return false;
    return access_mode(fd) != O_RDONLY;
}

static void check_hang_up(struct pump *pump)
{
    /* Poll is asked again, since the number may have been another descriptor's in this round. */
    if (!fd_ready(pump->to, 0, 0))
        return;
    pump->hung_up = true;
    /* Closing the source too gives the writer the SIGPIPE that it would have had. */
    if (can_lose_its_reader(pump->to))
        pump_stop(pump);
}

void pump_step(struct pump *pump, const struct watch *watch)
{
    if (!pump->active || pump->paused)
        return;
    short to_events = watch_got(watch, pump->to);
    bool woken = to_events || watch_got(watch, pump->from);
    if (woken || pump->settling)
        transfer(pump);
    if (pump->active && (to_events & (POLLERR | POLLHUP | POLLNVAL)))
        check_hang_up(pump);
}

void pump_flush(struct pump *pump)
{
    if (pump->active)
        transfer(pump);
}

void pump_settle(struct pump *pump)
{
    /* A process left in the background could write for ever. No terminal holds more than this. */
    int waiting = MIB;
    if (pump->active && !pump->from_terminal)
        (void)ioctl(pump->from, FIONREAD, &waiting);
    pump->left_to_settle = (uint64_t)waiting;
    pump->settling = true;
}

bool pump_settled(const struct pump *pump)
{
    if (!pump->active)
        return true;
    return !pump->settling && !pump->held.length;
}
