/* One JSON message a line, on standard input and output. */
#include "incoming.h"
#include "stderr_log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A person who pipes in a few requests still expects their answers. */
#define GRACE (2 * SECOND)
#define BACKLOG_MAX (8 * MIB)
/* One read can hold thousands of lines. After this long, running commands get their turn. */
#define SLICE (SECOND / 500)

/* Returns whether it stopped while lines may be left. */
static bool take_lines(const struct service *service, void *state, struct line_reader *input,
                       const struct line_writer *client)
{
    uint64_t until = clock_now() + SLICE;
    do {
        char *line;
        size_t length;
        enum line found = reader_next(input, &line, &length);
        if (found == LINE_NONE)
            return false;
        if (found == LINE_TOO_LONG)
            service->receive(state, NULL, 0);
        else if (strspn(line, " \t\r") < length)
            service->receive(state, line, length);
    } while (clock_now() < until && writer_backlog(client) <= BACKLOG_MAX);
    return true;
}

/* A client that has gone away is the usual end. Any other failed write has lost an answer. */
static int check_output(const struct line_writer *client)
{
    if (!client->error || client->error == EPIPE || client->error == ECONNRESET)
        return 0;
    cleanup_free char *line =
        format("sbx-mcp: cannot write to standard output: %s", strerror(client->error));
    log_line(line);
    return SBX_STATUS_FAILED;
}

int stdio_serve(const struct service *service, void *state, struct line_writer *client)
{
    struct line_reader input = {.fd = STDIN_FILENO, .limit = LINE_LIMIT};
    struct watch watch = {0};
    uint64_t closing = NEVER;
    bool lines_left = false;
    int signals = loop_catch_signals(), flags = fcntl(client->fd, F_GETFL);
    /* A terminal is shared with a shell, which would be left non-blocking if we were killed. */
    if (!isatty(client->fd))
        fcntl(client->fd, F_SETFL, flags | O_NONBLOCK);

    while (client->fd >= 0 && clock_now() < closing &&
           (input.fd >= 0 || lines_left || service->busy(state) || writer_backlog(client))) {
        watch_reset(&watch);
        watch.deadline = closing;
        bool full = service->full(state) || writer_backlog(client) > BACKLOG_MAX;
        watch_add(&watch, signals, POLLIN);
        watch_add(&watch, full || lines_left ? -1 : input.fd, POLLIN);
        watch_add(&watch, client->fd, writer_backlog(client) ? POLLOUT : 0);
        if (lines_left && !full)
            watch_until(&watch, 0);
        log_prepare(&watch);
        service->prepare(state, &watch);
        loop_wait(&watch);
        bool readable = watch_got(&watch, input.fd);
        if (watch_got(&watch, signals) ||
            (watch_got(&watch, client->fd) && !writer_backlog(client)))
            break;
        writer_flush(client);
        if (readable)
            reader_fill(&input);
        if (readable || (lines_left && !full))
            lines_left = take_lines(service, state, &input, client);
        service->step(state, &watch);
        if (input.fd < 0)
            closing = smaller(closing, clock_now() + GRACE);
    }
    service->stop(state);
    int status = check_output(client);
    log_finish();
    fcntl(STDOUT_FILENO, F_SETFL, flags);
    reader_close(&input);
    writer_close(client);
    buf_free(&watch.entries);
    return status;
}
