/* The state of the HTTP transport, and what its parts ask of each other. */
#pragma once

#include "../http.h"
#include "../incoming.h"
#include "../log.h"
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
#define MHD_FIELD(name) __typeof__(name) *name;

struct mhd {
    MHD_FUNCTIONS(MHD_FIELD)
};

#define JSON "application/json"
#define HEADER_PATIENCE (10 * SECOND)
#define BODY_PATIENCE (60 * SECOND)
#define IDLE_PATIENCE (75 * SECOND)
/* A body up to this size needs no share of the memory for bodies. */
#define SMALL_BODY (16 * (size_t)1024)
enum { CONNECTIONS_MAX = 768, REQUESTS_MAX = 512, STATUSES = 600 };

/* A connection. It is cut at its deadline, however steadily it drips. */
struct visitor {
    struct visitor *next;
    int fd;
    char address[64];
    uint64_t deadline, idle_since;
    bool known; /* It has shown a token. */
    bool busy;  /* With a request that has a token. */
    bool cut;   /* The library has yet to notice. */
};

enum stage { STAGE_READING, STAGE_PARSING, STAGE_PARSED, STAGE_TAKEN };

/* A request. It outlives its connection until the server has answered it. */
struct exchange {
    struct exchange *next;
    struct door *door;
    struct MHD_Connection *connection; /* NULL once that is done with it. */
    struct visitor *visitor;
    struct peer peer;
    enum stage stage;
    struct bytes body, events;
    size_t reserved; /* Of the memory for large bodies. */
    struct incoming incoming;
    const struct token *token;
    char path[32], method[48];
    uint64_t began;
    unsigned status; /* 0 until a response is queued. */
    size_t ticket;
    bool suspended, dropped, awaits_probe;
};

struct door {
    struct server *server;
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    struct token *tokens;
    struct visitor *visitors;
    struct exchange *exchanges;
    size_t visitor_count, connections_max;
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
    size_t probe_ticket, last_probe_ticket;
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

/* room.c */
size_t room_for_connections(void);
/* If there are too many connections, cuts the idle one that matters least. */
void room_make_for(struct door *door, const struct visitor *newcomer);
bool room_for_request(const struct exchange *exchange);
/* Whether the body may grow to `size`. */
bool room_reserve_body(struct exchange *exchange, size_t size);
void visitor_cut(struct visitor *visitor);

/* operations.c */
enum MHD_Result serve_readiness(struct exchange *exchange);
enum MHD_Result serve_metrics(struct exchange *exchange);
void probe_prepare(struct door *door, struct waits *waits);
void probe_step(struct door *door, const struct waits *waits);
void probe_stop(struct door *door);
/* One JSON line on standard error. `detail` may be NULL. */
void log_event(const char *level, const char *event, const char *detail);
/* The line that says that others were dropped, to free. */
char *log_notice(const char *text);
void log_exchange(const struct exchange *exchange);
