/* A bounded queue in front of standard error. */
#include "stderr_log.h"

#include "common/base/file.h"

#define QUEUE_MAX MIB
#define QUEUE_BEHIND (QUEUE_MAX / 16)
#define FINISH_TIMEOUT SECOND

static char *plain_notice(const char *text)
{
    return format("sbx-mcp: %s", text);
}

/* A process has one standard error, so this state is global. */
static struct line_writer queue = {.fd = -1, .memory_only = true};
static size_t dropped;
static char *(*make_notice)(const char *text) = plain_notice;

void log_set_notice(char *(*notice)(const char *text))
{
    make_notice = notice;
}

/*
 * The descriptor is shared with other programs, so it must stay blocking. But a pipe that polls as
 * writable takes PIPE_BUF bytes at once.
 */
static void send_queued(void)
{
    while (writer_backlog(&queue) && fd_ready(STDERR_FILENO, POLLOUT, 0)) {
        size_t size = smaller(writer_backlog(&queue), PIPE_BUF);
        ssize_t wrote = write(STDERR_FILENO, writer_pending(&queue), size);
        if (wrote < 0 && fd_error_is_temporary(errno))
            return;
        if (wrote <= 0)
            writer_close(&queue);
        else
            writer_consume(&queue, (size_t)wrote);
    }
}

static void flush(void)
{
    send_queued();
    if (!dropped || log_is_behind())
        return;
    cleanup_free char *text =
        format("%zu lines were dropped, since standard error was not being read", dropped);
    cleanup_free char *line = make_notice(text);
    dropped = 0;
    writer_add(&queue, line, strlen(line));
    send_queued();
}

void log_line(const char *line)
{
    if (writer_backlog(&queue) > QUEUE_MAX)
        dropped++;
    else
        writer_add(&queue, line, strlen(line));
    flush();
}

bool log_is_behind(void)
{
    return writer_backlog(&queue) > QUEUE_BEHIND;
}

void log_prepare(struct watch *watch)
{
    flush();
    if (writer_backlog(&queue))
        watch_add(watch, STDERR_FILENO, POLLOUT);
}

void log_finish(void)
{
    uint64_t deadline = clock_now() + FINISH_TIMEOUT;
    for (uint64_t now = clock_now(); writer_backlog(&queue) && now < deadline; now = clock_now()) {
        (void)fd_ready(STDERR_FILENO, POLLOUT, deadline - now);
        flush();
    }
    writer_close(&queue);
}
