/* Runs somebody else's stdio server in a sandbox, and relays its messages. */
#pragma once

#include "server_name.h"
#include "wrap/open_requests.h"

struct wrapper {
    sbx_pool *pool;
    struct server_name name;
    char **argv;
    struct line_writer *client;

    sbx_process *process; /* NULL while the server does not run. */
    struct line_writer input;
    struct line_reader output, errors;
    struct line_writer held; /* The client's messages wait here while the server starts again. */

    struct open_requests open;
    json_object *violations; /* A list of those that no answer has carried yet, or NULL. */
    bool closing;            /* The client's input has ended. */

    /* A server that starts again is given the client's handshake again. */
    char *initialize_request;
    char *initialized_notification;
    bool initialized;    /* A server has accepted `initialize_request`. */
    bool reinitializing; /* The repeated request has no answer yet. */

    unsigned exits;    /* How often in a row the server has ended without answering a request. */
    uint64_t start_at; /* It does not start again before this time. */
    char *last_exit;   /* A sentence that says how it ended. */
};

/* Starts the server. */
void wrapper_init(struct wrapper *wrapper, sbx_pool *pool, char **argv, struct line_writer *client);

extern const struct service wrapper_service;
