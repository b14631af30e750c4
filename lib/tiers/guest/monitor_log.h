/* What a monitor prints: its last lines explain a failure, and gVisor's tell of connections. */
#pragma once

#include "common/wire/messages.h"

struct monitor_log {
    int fd; /* -1 after the end. */
    struct buf line, last;
};

typedef void log_listener(void *context, const struct violation *violation);

/* Reads what there is. `listener`, which may be NULL, gets each blocked connection. */
void log_read(struct monitor_log *log, log_listener *listener, void *context);
/* Sets an error that says `what` happened, with the monitor's last words. Returns -1. */
int log_explain(struct monitor_log *log, const char *what, sbx_error **err);
/* Whether a line of gVisor's syscall log is an attempt to reach another machine. */
bool log_parse_connection(const char *line, struct violation *violation, char ip[INET6_ADDRSTRLEN]);
