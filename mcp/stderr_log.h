/* Standard error, written so that a reader who has stopped does not stop the server. */
#pragma once

#include "transport.h"

/* Queues a line. If too many wait it is dropped, and a later line gives the count. */
void log_line(const char *line);
/* Whether a source that can wait should do so. */
bool log_is_behind(void);
/* Makes the lines that give the count fit a log of another format. The result is freed. */
void log_set_notice(char *(*notice)(const char *text));

/* Sends what can be sent, and has the loop woken when more can. */
void log_prepare(struct watch *watch);
/* Gives the reader a short time to take the rest. */
void log_finish(void);
