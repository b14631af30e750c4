/* A bounded queue in front of standard error. */
#include "stderr_log.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define QUEUE_MAX MIB
#define FINISH_TIMEOUT SECOND

static char *plain_notice(const char *text)
{
    return format("sbx-mcp: %s", text);
}

static struct line_writer queue = {.fd = -1, .keeps = true};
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
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    while (writer_backlog(&queue) && poll(&out, 1, 0) == 1) {
        size_t size = earlier(writer_backlog(&queue), PIPE_BUF);
        ssize_t wrote = write(STDERR_FILENO, queue.held.data + queue.held.start, size);
        if (wrote < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (wrote <= 0)
            writer_close(&queue);
        else
            queue.held.start += (size_t)wrote;
    }
    if (!writer_backlog(&queue))
        writer_close(&queue);
}

static void flush(void)
{
    send_queued();
    if (!dropped || log_is_behind())
        return;
    cleanup_text char *text =
        format("%zu lines were dropped, since standard error was not being read", dropped);
    cleanup_text char *line = make_notice(text);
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
    return writer_backlog(&queue) > QUEUE_MAX / 16;
}

void log_prepare(struct waits *waits)
{
    flush();
    if (writer_backlog(&queue))
        waits_add(waits, STDERR_FILENO, POLLOUT);
}

void log_finish(void)
{
    struct waits waits = {.deadline = now() + FINISH_TIMEOUT};
    while (writer_backlog(&queue) && now() < waits.deadline) {
        waits.count = 0;
        waits_add(&waits, STDERR_FILENO, POLLOUT);
        waits_wait(&waits);
        flush();
    }
    writer_close(&queue);
    free(waits.fds);
}
