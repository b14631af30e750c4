/* Reads a monitor's log, in bounded memory. */
#include "tiers/guest/monitor_log.h"

#include "common/base/quote.h"
#include "common/base/watch.h"

enum { LINE_KEPT = 8192, LAST_KEPT = QUOTE_WORD_MAX, READS_MAX = 64 };

/* ... python3 E connect(0x3 socket:[2], 0x7f12 {Family: AF_INET, Addr: 198.51.100.7, Port: 80},
 * 0x10) */
bool log_parse_connection(const char *line, struct violation *violation, char ip[INET6_ADDRSTRLEN])
{
    const char *name = strstr(line, " E connect(")  ? "connect"
                       : strstr(line, " E sendto(") ? "sendto"
                                                    : NULL;
    const char *at = name ? strstr(line, "{Family: AF_INET") : NULL;
    struct address address;
    char text[INET6_ADDRSTRLEN], digits[6];
    if (!at ||
        sscanf(at, "{Family: %*[A-Z_6], Addr: %45[0-9a-f.:], Port: %5[0-9]}", text, digits) != 2 ||
        !address_parse(text, &address) || address_is_local(&address))
        return false;
    *violation = (struct violation){.syscall = name,
                                    .ip = address_format(&address, ip),
                                    .port = (uint16_t)strtoul(digits, NULL, 10)};
    return true;
}

/* gVisor marks its routine lines with I, D or W and the date. */
static void take_line(struct monitor_log *log, log_listener *listener, void *context)
{
    const char *line = buf_text(&log->line);
    struct violation violation;
    char ip[INET6_ADDRSTRLEN];
    if (listener && log_parse_connection(line, &violation, ip))
        listener(context, &violation);
    if (*line && !(strchr("IDW", *line) && strspn(line + 1, "0123456789") == 4)) {
        buf_add_tail(&log->last, " ", 1, LAST_KEPT);
        buf_add_tail(&log->last, line, strcspn(line, "\r"), LAST_KEPT);
    }
    buf_truncate(&log->line, 0);
}

void log_read(struct monitor_log *log, log_listener *listener, void *context)
{
    char chunk[16 * 1024];
    for (int reads = 0; log->fd >= 0 && reads < READS_MAX && fd_ready(log->fd, POLLIN, 0);
         reads++) {
        ssize_t got = read(log->fd, chunk, sizeof chunk);
        if (got <= 0) {
            take_line(log, listener, context);
            fd_close(&log->fd);
        }
        for (const char *at = chunk; at < chunk + got;) {
            const char *newline = memchr(at, '\n', (size_t)(chunk + got - at)),
                       *end = newline ? newline : chunk + got;
            buf_add_tail(&log->line, at, (size_t)(end - at), LINE_KEPT);
            if (newline)
                take_line(log, listener, context);
            at = end + 1;
        }
    }
}

int log_explain(struct monitor_log *log, const char *what, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    for (uint64_t deadline = clock_now() + SECOND / 4; log->fd >= 0 && clock_now() < deadline;)
        if (fd_ready(log->fd, POLLIN, 10 * MILLISECOND))
            log_read(log, NULL, NULL);
    if (!log->last.length)
        return fail(err, EIO, "%s", what);
    const char *words = buf_text(&log->last);
    return fail(err, EIO, "%s: %s", what, quote_word(&arena, words + strspn(words, " ")));
}
