/* The requests that the relay has read since the last result. */
#pragma once

#include "common/network/relay_protocol.h"
#include "common/wire/messages.h"

struct request_log {
    struct arena arena;
    request_list list;
    uint64_t unlisted;
};

/* Adds a request, or gives one that is there its status. */
void request_log_add(struct request_log *log, const struct relay_request *request);
/* Empties the log into `result`. */
void request_log_move(struct request_log *log, struct arena *arena, struct result *result);
