/* Reads a monitor's log, in bounded memory. */
#include "tiers/guest/monitor_log.h"

#include "common/base/quote.h"
#include "common/base/watch.h"

#define LAST_LINES_TIMEOUT (SECOND / 4)
enum { LINE_KEPT = 8192, LAST_KEPT = QUOTE_WORD_MAX, READS_MAX = 64 };

static void end_line(struct monitor_log *log)
{
    const char *line = buf_text(&log->line);
    bool routine = log->listener && log->listener(log->context, line);
    if (*line && !routine) {
        buf_add_tail(&log->last, " ", 1, LAST_KEPT);
        buf_add_tail(&log->last, line, strcspn(line, "\r"), LAST_KEPT);
    }
    buf_truncate(&log->line, 0);
}

static void take_bytes(struct monitor_log *log, const char *bytes, size_t size)
{
    for (;;) {
        const char *newline = memchr(bytes, '\n', size);
        if (!newline) {
            buf_add_tail(&log->line, bytes, size, LINE_KEPT);
            return;
        }
        size_t length = (size_t)(newline - bytes);
        buf_add_tail(&log->line, bytes, length, LINE_KEPT);
        end_line(log);
        bytes += length + 1;
        size -= length + 1;
    }
}

void log_read(struct monitor_log *log)
{
    char chunk[16 * 1024];
    for (int reads = 0; reads < READS_MAX; reads++) {
        if (log->fd < 0)
            return;
        if (!fd_ready(log->fd, POLLIN, 0))
            return;
        ssize_t got = read(log->fd, chunk, sizeof chunk);
        if (got <= 0) {
            end_line(log);
            fd_close(&log->fd);
            return;
        }
        take_bytes(log, chunk, (size_t)got);
    }
}

int log_explain(struct monitor_log *log, const char *what, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    uint64_t deadline = clock_now() + LAST_LINES_TIMEOUT;
    while (log->fd >= 0 && clock_now() < deadline)
        if (fd_ready(log->fd, POLLIN, 10 * MILLISECOND))
            log_read(log);
    if (!log->last.length)
        return fail(err, EIO, "%s", what);
    const char *words = buf_text(&log->last);
    return fail(err, EIO, "%s: %s", what, quote_word(&arena, words + strspn(words, " ")));
}
