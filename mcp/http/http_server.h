/* The state of the HTTP transport, and its files. Each calls only those listed above it. */
#pragma once

#include "../http.h"
#include "../incoming.h"
#include "../stderr_log.h"
#include "common/base/dynamic.h"
#include "tokens.h"

#include <microhttpd.h>

/* libmicrohttpd brings a TLS library along, so it is loaded only for --http. */
/* clang-format off */
#define MHD_FUNCTIONS(X) \
    X(MHD_start_daemon) X(MHD_stop_daemon) X(MHD_run) X(MHD_get_timeout) X(MHD_get_daemon_info) \
    X(MHD_get_connection_info) X(MHD_lookup_connection_value) X(MHD_suspend_connection) \
    X(MHD_resume_connection) X(MHD_create_response_from_buffer) X(MHD_add_response_header) \
    X(MHD_create_response_from_callback) X(MHD_queue_response) X(MHD_destroy_response)
/* clang-format on */

struct mhd {
    MHD_FUNCTIONS(DYNAMIC_FIELD)
};

#define JSON_TYPE "application/json"
#define HEADER_TIMEOUT (10 * SECOND)
#define BODY_TIMEOUT (60 * SECOND)
#define IDLE_TIMEOUT (75 * SECOND)
/* A body up to this size needs no share of the memory for bodies. */
#define SMALL_BODY (16 * (size_t)1024)
enum { CONNECTIONS_MAX = 768, REQUESTS_MAX = 512, STATUSES = 600 };

/* It is shut down at its deadline, so a client cannot hold it by sending a byte now and then. */
struct http_connection {
    struct http_connection *next;
    int fd;
    char address[64];
    uint64_t deadline;
    uint64_t idle_since;
    bool authenticated; /* It has shown a valid token. */
    bool busy;          /* A request with a valid token is in progress. */
    bool is_shut_down;  /* libmicrohttpd has yet to notice that. */
};

enum exchange_stage {
    STAGE_READING,
    STAGE_PARSING, /* Its body waits for the parser's worker, or is with it. */
    STAGE_PARSED,
    STAGE_TAKEN, /* Its message has been refused or given to the server. */
};

/* A request and its response. It outlives its connection until the server has answered it. */
struct exchange {
    struct exchange *next;
    struct http_server *http;
    struct MHD_Connection *handle;      /* NULL once libmicrohttpd is done with the request. */
    struct http_connection *connection; /* Valid only as long as `handle` is. */
    struct peer peer;
    enum exchange_stage stage;
    struct buf body;
    size_t reserved; /* Its share of the memory for large bodies. */
    struct incoming incoming;
    struct line_writer events; /* The answer as server-sent events. */
    const struct token *token;
    char path[32];
    char method[48]; /* The JSON-RPC method. */
    uint64_t began;
    unsigned status; /* 0 until a response is queued. */
    bool suspended;
    bool dropped; /* No answer can reach the client any more. */
    bool awaits_probe;
};

/* The empty command that /readyz runs to see whether sandboxes start. */
struct readiness_probe {
    bool running;
    struct worker worker; /* While it is busy, it alone may use `process` and `error`. */
    sbx_process *process;
    sbx_error *error;
    sbx_process *previous; /* It has ended, and is freed once that would not wait. */
    uint64_t ended_at;
    char *failure; /* Why the last probe failed, or NULL. */
};

struct http_server {
    struct mcp_server *server;
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    struct token *tokens;
    struct http_connection *connections;
    size_t connection_count, connections_max;
    struct exchange *exchanges; /* The newest comes first. */
    struct worker parser;
    struct exchange *parsing; /* Only the parser may use this one's `body` and `incoming`. */
    struct readiness_probe probe;
    uint64_t round_began;
    uint64_t closes_at; /* When new calls stop being taken. NEVER before SIGTERM. */
    uint64_t responses[STATUSES];
};

/* json_log.c */
/* Writes one line of JSON to standard error. `detail` may be NULL. */
void log_event(const char *level, const char *event, const char *detail);
/* The line that says that others were dropped, to free. */
char *log_notice(const char *text);
void log_exchange(const struct exchange *exchange);

/* admission.c */
/* Call it after each change to the tokens. Returns NULL, or why one was left out, to free. */
char *admission_update(struct http_server *http);
/* Says where each client's changes are, and whether there is too little to share. */
void admission_log(const struct http_server *http);

/* quotas.c */
size_t quota_connections_max(void);
/* If there are too many connections, shuts down the idle one that matters least. */
void quota_evict_for(struct http_server *http, const struct http_connection *newest);
bool quota_allows_request(const struct exchange *exchange);
/* Returns whether the body may grow to `size`. */
bool quota_reserve_body(struct exchange *exchange, size_t size);
void connection_shut_down(struct http_connection *connection);

/* responses.c */
/* `type` may be NULL. */
enum MHD_Result exchange_reply(struct exchange *exchange, unsigned status, const char *type,
                               const char *text);
enum MHD_Result exchange_refuse(struct exchange *exchange, unsigned status, const char *why);
/* Takes `response` over. */
enum MHD_Result exchange_refuse_with(struct exchange *exchange, unsigned status,
                                     json_object *response);
/* Sends what the server has answered, or waits for that. `waited` says that it has waited once. */
enum MHD_Result exchange_respond(struct exchange *exchange, bool waited);
enum MHD_Result exchange_suspend(struct exchange *exchange);

/* readiness.c */
enum MHD_Result serve_readiness(struct exchange *exchange);
void probe_prepare(struct http_server *http, struct watch *watch);
void probe_step(struct http_server *http, const struct watch *watch);
void probe_stop(struct http_server *http);

/* metrics.c */
enum MHD_Result serve_metrics(struct exchange *exchange);

/* exchange.c */
/* libmicrohttpd asks for this after the headers, for each piece of the body, and after the body. */
enum MHD_Result exchange_advance(struct exchange *exchange, const char *path, const char *verb,
                                 const char *data, size_t *size);
/* Whether a suspended exchange has something to send. */
bool exchange_can_go_on(const struct exchange *exchange);

/* http_daemon.c */
/* Starts libmicrohttpd on a socket. Both texts are NULL without TLS. Returns whether it started. */
bool daemon_start(struct http_server *http, int listener, const char *certificate, const char *key);
void daemon_prepare(struct http_server *http, struct watch *watch);
void daemon_step(struct http_server *http, const struct watch *watch);
/* Waits for the parser, which must be idle before the server stops. */
void daemon_finish_parsing(struct http_server *http);
/* The server must have stopped, so that no request is open. */
void daemon_stop(struct http_server *http);
