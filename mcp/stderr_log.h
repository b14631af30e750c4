/* Standard error, written so that a reader who has stopped does not stop the server. */
#pragma once

#include "transport.h"

/* Queues a line. If too many wait it is dropped, and a later line gives the count. */
void log_line(const char *line);
/* Whether so many lines wait that a source which can pause should do so. */
bool log_is_behind(void);
/* Sets how the line with that count is formatted. The log frees what `notice` returns. */
void log_set_notice(char *(*notice)(const char *text));

/* Sends what can be sent, and has the loop woken when more can. */
void log_prepare(struct watch *watch);
/* Gives the reader a short time to take the rest. */
void log_finish(void);
