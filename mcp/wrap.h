/* Runs somebody else's stdio server in a sandbox, and relays its messages. */
#pragma once

#include "transport.h"
#include "wrap/open_requests.h"

struct wrapper {
    sbx_pool *pool;
    char **argv;
    struct line_writer *client;

    sbx_process *process;
    struct line_writer input;
    struct line_reader output, errors;
    struct line_writer held; /* What waits while the server starts again. */

    struct open_requests open;
    json_object *violations; /* Not yet attached to an answer. */
    char *greeting[2];       /* The client's `initialize` and `initialized`, to repeat. */
    bool initialized, reinitializing, closing;

    unsigned deaths; /* In a row, with no request answered between. */
    uint64_t start_at;
    char *last_death;
};

void wrapper_init(struct wrapper *wrapper, sbx_pool *pool, char **argv, struct line_writer *client);

extern const struct service wrapper_service;
