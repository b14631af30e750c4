/* Writes to the pipe that is a command's standard input. */
#include "caller/run/input.h"

#include <sys/epoll.h>

#define PENDING_MAX (16 * MIB)
#define BYTES_A_STEP MIB

static size_t unsent(const struct input *input)
{
    return input->pending.length - input->sent;
}

static void stop_watching(const struct input *input, int events)
{
    if (input->writer >= 0)
        (void)epoll_ctl(events, EPOLL_CTL_DEL, input->writer, NULL);
}

void input_feed(struct input *input, int events)
{
    if (input->writer < 0)
        return;
    if (unsent(input)) {
        ssize_t wrote = write(input->writer, input->pending.data + input->sent,
                              smaller(unsent(input), BYTES_A_STEP));
        if (wrote > 0)
            input->sent += (size_t)wrote;
    }
    if (unsent(input)) {
        struct epoll_event room = {.events = EPOLLOUT};
        (void)epoll_ctl(events, EPOLL_CTL_ADD, input->writer, &room);
        return;
    }
    buf_free(&input->pending);
    input->sent = 0;
    stop_watching(input, events);
    if (!input->more)
        fd_close(&input->writer);
}

int input_add(struct input *input, const void *data, size_t size, bool more, sbx_error **err)
{
    if (input->writer < 0 || !input->more)
        return fail(err, EPIPE, "the command's input is closed");
    /* The first test keeps the sum from overflowing. */
    if (size > PENDING_MAX || unsent(input) + size > PENDING_MAX)
        return fail(err, ENOBUFS, "the command is not reading its input");
    /* Moving the rest only when it is the smaller part keeps the cost for each byte constant. */
    if (input->sent > unsent(input)) {
        buf_drop(&input->pending, input->sent);
        input->sent = 0;
    }
    buf_add(&input->pending, data, size);
    if (input->pending.failed)
        return fail_memory(err);
    input->more = more;
    return 0;
}

void input_close(struct input *input, int events)
{
    stop_watching(input, events);
    fd_close(&input->writer);
    fd_close(&input->reader);
    buf_free(&input->pending);
    input->sent = 0;
}
