/* The state of the HTTP transport, and what its parts ask of each other. */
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

/* A connection. It is cut at its deadline, however steadily it drips. */
struct http_connection {
    struct http_connection *next;
    int fd;
    char address[64];
    uint64_t deadline, idle_since;
    bool authenticated; /* It has shown a token. */
    bool busy;          /* With a request that has a token. */
    bool is_shut_down;  /* The library has yet to notice. */
};

enum stage { STAGE_READING, STAGE_PARSING, STAGE_PARSED, STAGE_TAKEN };

/* A request. It outlives its connection until the server has answered it. */
struct exchange {
    struct exchange *next;
    struct http_server *http;
    struct MHD_Connection *handle; /* NULL once that is done with it. */
    struct http_connection *connection;
    struct peer peer;
    enum stage stage;
    struct buf body;
    struct line_writer events; /* The answer as server-sent events. */
    size_t reserved;           /* Of the memory for large bodies. */
    struct incoming incoming;
    const struct token *token;
    char path[32], method[48];
    uint64_t began;
    unsigned status; /* 0 until a response is queued. */
    bool suspended, dropped, awaits_probe;
};

struct http_server {
    struct mcp_server *server;
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    struct token *tokens;
    struct http_connection *connections;
    struct exchange *exchanges;
    size_t connection_count, connections_max;
    struct worker parser;
    struct exchange *parsing; /* Whose `body` and `incoming` the parser has to itself. */
    uint64_t round_began;
    uint64_t closes_at; /* When new calls stop being taken; NEVER before SIGTERM. */
    uint64_t responses[STATUSES];

    bool probing;         /* /readyz is waiting for a sandbox. */
    struct worker prober; /* While it starts that sandbox, the next two are its own. */
    sbx_process *probe;
    sbx_error *probe_error;
    sbx_process *last_probe; /* It has ended, and is freed once that would not wait. */
    uint64_t probed_at;
    char *probe_failure;
};

/* exchange.c */
enum MHD_Result exchange_advance(struct exchange *exchange, const char *path, const char *verb,
                                 const char *data, size_t *size);
/* Whether a suspended exchange has something to send. */
bool exchange_can_go_on(const struct exchange *exchange);

/* responses.c */
enum MHD_Result exchange_refuse(struct exchange *exchange, unsigned status, const char *why);
enum MHD_Result exchange_refuse_with(struct exchange *exchange, unsigned status,
                                     json_object *response);
enum MHD_Result exchange_respond(struct exchange *exchange, bool waited);
enum MHD_Result exchange_reply(struct exchange *exchange, unsigned status, const char *type,
                               const char *text);
enum MHD_Result exchange_suspend(struct exchange *exchange);

/* quotas.c */
size_t quota_connections_max(void);
/* If there are too many connections, cuts the idle one that matters least. */
void quota_evict_for(struct http_server *http, const struct http_connection *newest);
bool quota_allows_request(const struct exchange *exchange);
/* Whether the body may grow to `size`. */
bool quota_reserve_body(struct exchange *exchange, size_t size);
void connection_shut_down(struct http_connection *connection);

/* operations.c */
enum MHD_Result serve_readiness(struct exchange *exchange);
enum MHD_Result serve_metrics(struct exchange *exchange);
void probe_prepare(struct http_server *http, struct watch *watch);
void probe_step(struct http_server *http, const struct watch *watch);
void probe_stop(struct http_server *http);
/* One JSON line on standard error. `detail` may be NULL. */
void log_event(const char *level, const char *event, const char *detail);
/* The line that says that others were dropped, to free. */
char *log_notice(const char *text);
void log_exchange(const struct exchange *exchange);
