/* Serves one client, with one JSON message a line on standard input and output. */
#include "stderr_log.h"
#include "transport.h"

/* How long answers may take after the end of input. A person who pipes in requests expects them. */
#define GRACE_PERIOD (2 * SECOND)
#define BACKLOG_MAX (8 * MIB)
/* One read can hold thousands of lines. After this long, running commands get their turn. */
#define TIME_SLICE (2 * MILLISECOND)

struct stdio_loop {
    const struct service *service;
    void *state;
    struct line_reader input;
    struct line_writer *client;
    struct watch watch;
    int signals;
    bool lines_left; /* Lines may have been read that the service has not got yet. */
    uint64_t ends_at;
};

static bool client_is_behind(const struct stdio_loop *loop)
{
    return writer_backlog(loop->client) > BACKLOG_MAX;
}

/* Gives lines to the service. Returns true if it stopped before they ran out. */
static bool take_lines(struct stdio_loop *loop)
{
    uint64_t deadline = clock_now() + TIME_SLICE;
    do {
        char *line;
        size_t length;
        enum line found = reader_next(&loop->input, &line, &length);
        if (found == LINE_NONE)
            return false;
        if (found == LINE_TOO_LONG)
            loop->service->receive(loop->state, NULL, 0);
        else if (strspn(line, " \t\r") < length)
            loop->service->receive(loop->state, line, length);
    } while (clock_now() < deadline && !client_is_behind(loop));
    return true;
}

static bool should_go_on(struct stdio_loop *loop)
{
    if (loop->client->fd < 0 || clock_now() >= loop->ends_at)
        return false;
    if (loop->input.fd >= 0 || loop->lines_left)
        return true;
    if (loop->service->busy(loop->state))
        return true;
    return writer_backlog(loop->client) > 0;
}

static void prepare_round(struct stdio_loop *loop, bool takes_input)
{
    struct watch *watch = &loop->watch;
    watch_reset(watch);
    watch_until(watch, loop->ends_at);
    watch_add(watch, loop->signals, POLLIN);
    /* Even with nothing to write, a hang-up must be seen. */
    watch_add(watch, loop->client->fd, writer_backlog(loop->client) ? POLLOUT : 0);
    if (takes_input && loop->lines_left)
        watch_until(watch, 0);
    else if (takes_input)
        watch_add(watch, loop->input.fd, POLLIN);
    log_prepare(watch);
    loop->service->prepare(loop->state, watch);
}

static void take_input(struct stdio_loop *loop)
{
    if (!loop->lines_left) {
        if (!watch_got(&loop->watch, loop->input.fd))
            return;
        reader_fill(&loop->input);
    }
    loop->lines_left = take_lines(loop);
}

/* Returns false if a signal has arrived or the client has hung up. */
static bool run_round(struct stdio_loop *loop)
{
    bool takes_input = !loop->service->full(loop->state) && !client_is_behind(loop);
    prepare_round(loop, takes_input);
    loop_wait(&loop->watch);
    if (watch_got(&loop->watch, loop->signals))
        return false;
    if (watch_got(&loop->watch, loop->client->fd) && !writer_backlog(loop->client))
        return false;
    writer_flush(loop->client);
    if (takes_input)
        take_input(loop);
    loop->service->step(loop->state, &loop->watch);
    if (loop->input.fd < 0)
        loop->ends_at = smaller(loop->ends_at, clock_now() + GRACE_PERIOD);
    return true;
}

static int check_output(const struct line_writer *client)
{
    if (!client->error)
        return 0;
    /* A client that has gone away is the usual end. Any other failed write has lost an answer. */
    if (client->error == EPIPE || client->error == ECONNRESET)
        return 0;
    cleanup_free char *line =
        format("sbx-mcp: cannot write to standard output: %s", strerror(client->error));
    log_line(line);
    return SBX_STATUS_FAILED;
}

int stdio_serve(const struct service *service, void *state, struct line_writer *client)
{
    struct stdio_loop loop = {
        .service = service,
        .state = state,
        .input = {.fd = STDIN_FILENO, .limit = LINE_LIMIT},
        .client = client,
        .signals = loop_catch_signals(),
        .ends_at = NEVER,
    };
    int flags = fcntl(client->fd, F_GETFL);
    /* A terminal is shared with a shell, and would stay non-blocking if the server were killed. */
    if (!isatty(client->fd))
        fcntl(client->fd, F_SETFL, flags | O_NONBLOCK);

    while (should_go_on(&loop))
        if (!run_round(&loop))
            break;

    service->stop(state);
    int status = check_output(client);
    log_finish();
    fcntl(STDOUT_FILENO, F_SETFL, flags);
    reader_close(&loop.input);
    writer_close(client);
    buf_free(&loop.watch.entries);
    return status;
}
