/* The lines of runsc's log. */
#pragma once

#include "common/wire/messages.h"

/* Whether a line is an attempt to reach another machine. *violation then points into `ip`. */
bool gvisor_parse_connection(const char *line, struct violation *violation,
                             char ip[INET6_ADDRSTRLEN]);
/* Whether a line is one that runsc prints when all is well. */
bool gvisor_is_routine(const char *line);
