/* What a monitor prints. Its last lines explain a failure, and some monitors tell of violations. */
#pragma once

#include "common/wire/messages.h"

/* Takes one line. Returns true if it is routine, and so explains no failure. */
typedef bool log_listener(void *context, const char *line);

struct monitor_log {
    int fd;                 /* -1 after the end. */
    log_listener *listener; /* May be NULL. */
    void *context;
    struct buf line; /* The part of a line that has arrived. */
    struct buf last; /* The end of the lines that were not routine. */
};

/* Reads what there is, up to a bound, and does not wait. */
void log_read(struct monitor_log *log);
/* Sets an error that says `what` happened, with the monitor's last lines. Returns -1. */
int log_explain(struct monitor_log *log, const char *what, sbx_error **err);
