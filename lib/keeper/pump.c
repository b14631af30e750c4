/* Moves bytes between two descriptors of any kind. */
#include "keeper/pump.h"

#include "base/file.h"

enum { CHUNK = 64 * 1024, TAIL_SIZE = 4096, ROUNDS = 16 };

void pump_start(struct pump *pump, int from, int to)
{
    *pump = (struct pump){.from = from, .to = to, .active = true};
}

void pump_stop(struct pump *pump)
{
    if (pump->active) {
        fd_close(&pump->from);
        fd_close(&pump->to);
        buf_free(&pump->held);
        pump->active = false;
    }
}

void pump_watch(const struct pump *pump, struct watch *watch)
{
    if (!pump->active)
        return;
    watch_add(watch, pump->to, pump->held.length ? POLLOUT : 0);
    if (!pump->held.length)
        watch_add(watch, pump->from, POLLIN);
    if (!pump->held.length && pump->settling)
        watch_until(watch, 0);
}

static bool deliver(struct pump *pump)
{
    while (pump->held.length) {
        ssize_t wrote = pump->to < 0 ? (ssize_t)pump->held.length
                                     : fd_write_some(pump->to, pump->held.data, pump->held.length);
        if (wrote < 0) {
            if (errno != EAGAIN && errno != EINTR)
                pump_stop(pump);
            return false;
        }
        buf_drop(&pump->held, (size_t)wrote);
    }
    if (pump->from < 0)
        pump_stop(pump);
    return pump->active;
}

static bool fetch(struct pump *pump)
{
    char chunk[CHUNK];
    ssize_t got = fd_ready(pump->from, POLLIN, 0) ? read(pump->from, chunk, sizeof chunk)
                                                  : (errno = EAGAIN, -1);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
        pump->settling = false;
        return false;
    }
    if (got <= 0) {
        fd_close(&pump->from);
        /* The first Ctrl-D after a partial line only sends that line. */
        if (pump->to_terminal)
            buf_puts(&pump->held, pump->mid_line ? "\4\4" : "\4");
        return true;
    }
    pump->mid_line = chunk[got - 1] != '\n';
    pump->owed -= smaller(pump->owed, (size_t)got);
    pump->settling = pump->settling && pump->owed;
    buf_add(&pump->held, chunk, (size_t)got);
    if (pump->tail)
        buf_add_tail(pump->tail, chunk, (size_t)got, TAIL_SIZE);
    return true;
}

void pump_step(struct pump *pump, const struct watch *watch)
{
    if (!pump->active)
        return;
    short destination = watch_got(watch, pump->to);
    /* Closing our end too gives the writer the SIGPIPE that it would have had. */
    if (destination & (POLLERR | POLLHUP | POLLNVAL))
        pump_stop(pump);
    else if (destination || pump->settling || watch_got(watch, pump->from))
        for (int round = 0; deliver(pump) && round < ROUNDS && fetch(pump);)
            round++;
}

void pump_settle(struct pump *pump)
{
    /* No pipe holds more, and a process left in the background could write for ever. */
    pump->owed = MIB;
    pump->settling = true;
}

bool pump_settled(const struct pump *pump)
{
    return !pump->active || (!pump->settling && !pump->held.length);
}
