/* The state of the server that runs commands, and what its transports may ask of it. */
#pragma once

#include "common/base/worker.h"
#include "mcp_options.h"
#include "request.h"
#include "server_name.h"

/* Tasks that wait, with the oldest first. All zero is empty. */
struct queue {
    struct task *first, *last;
};

struct session {
    struct session *next;
    char handle[HANDLE_SIZE];
    struct client *owner;
    sbx_session *sandbox;
    sbx_session_state state;
    bool needs_step;        /* It must be stepped even if its descriptor is not ready. */
    bool was_open;          /* The client has been given its handle. */
    struct request request; /* The call that opens or closes it. The id is NULL if none waits. */
    struct queue queue;
    bool spawning;       /* A task's worker is using `sandbox`, so the loop must leave it alone. */
    bool call_cancelled; /* Nobody got the last call's result, so the next result must say so. */
    bool in_call;        /* A command runs in the foreground. */
    uint64_t used_at;
    uint64_t port_uses; /* As last seen. */
};

/* A list of a cow workspace's changes, or an undo, which a worker makes. */
struct change_listing {
    uint64_t arrivals; /* The list is fresh enough for the tasks whose numbers are below this. */
    struct worker worker;
    sbx_pool *pool;
    unsigned step; /* To undo. */
    size_t limit;
    char *text;
    bool failed;
};

/* A page of kept output, which a worker reads. */
struct output_reading {
    uint64_t task_number; /* Of the call that it is for. */
    struct worker worker;
    sbx_outputs *outputs;
    uint64_t output_number;
    char *search; /* NULL if there is no reading, and "" if it is no search. */
    uint64_t first, count;
    size_t size_max;
    char *text; /* Or else there is an error. */
    sbx_output_page page;
    sbx_error *error;
};

/* The tasks that wait, and are for no session. */
enum client_queue {
    QUEUE_CALLS,
    QUEUE_JOBS,
    QUEUE_FILES, /* These take turns, so that two edits of one file do not undo each other. */
    QUEUE_LISTINGS,
    QUEUE_READINGS,
    QUEUE_COUNT
};

struct queue_totals {
    size_t tasks;
    size_t jobs;
    size_t bytes;
};

/* See server_clients.h. It lasts as long as the server. */
struct client {
    struct client *next;
    char *name;
    bool is_admitted;
    sbx_pool *pool; /* The server's, or its own. NULL once it is released. */
    char *ports;
    bool needs_spares;
    sbx_outputs *outputs;
    char output_prefix[HANDLE_SIZE];
    struct queue queues[QUEUE_COUNT];
    struct queue_totals queued; /* With those of its sessions. */
    struct change_listing listing;
    struct output_reading reading;
};

#define each_client(item, server)                                                                  \
    for (struct client *item = (server)->clients; item; item = item->next)

struct mcp_server {
    struct mcp_options options;
    struct server_name name;
    struct elicitation *elicitations; /* The questions that the client has been given. */
    sbx_pool *pool;                   /* A call uses its client's, which may be another. */
    bool keeps_caches;
    sbx_error *caches_problem; /* Why it does not, although it should; or NULL. */
    struct client *clients;
    size_t admitted; /* How many of them are. */
    struct peer stdio;
    char replica[9];      /* Part of each handle, so that a server can tell another's handles. */
    size_t sandboxes_max; /* How many fit in memory. */

    /* Totals over the commands that have ended, for /metrics. */
    uint64_t outcomes[SBX_EXEC_FAILED + 1];
    uint64_t command_time;

    struct task *tasks; /* Those that have left their queue. */
    struct session *sessions;
    struct queue_totals queued;
    uint64_t arrivals;

    uint64_t fill_at; /* When to make sandboxes ahead of time. */
    struct worker filler;
    sbx_pool *filling; /* The pool that the filler works on. */
    int events;        /* An epoll descriptor for the workers. It is valid if `has_events`. */
    bool has_events;
    bool has_work; /* The next round must not wait. */
};

/* server.c */
/* Makes a name that nobody can guess, which starts with three letters of `kind`. */
void make_handle(struct mcp_server *server, char handle[HANDLE_SIZE], const char *kind);
/* What to say of a handle that was not found: `usual`, unless it is another server's. */
const char *handle_missing(const struct mcp_server *server, const char *handle, const char *usual);
/* Does slow work on a thread. The loop makes a round when the work is done. */
void server_offload(struct mcp_server *server, struct worker *worker, void (*work)(void *),
                    void *argument);

/* server_rounds.c */
extern const struct service server_service;

/* calls/ */
/* Cancels the requests that request_matches chooses. */
void tasks_cancel(struct mcp_server *server, const struct peer *peer, json_object *id);
/* Whether its tasks hold its share of the memory for those that wait. One can always wait. */
bool queues_full(const struct mcp_server *server, const struct client *client);
/*
 * The number of a client's sessions, and of its running commands that have a sandbox of their own.
 * NULL stands for all clients.
 */
size_t sandboxes_in_use(const struct mcp_server *server, const struct client *client);
/* Answers its calls with a failure, and ends its sessions and jobs. */
void client_dismiss(struct mcp_server *server, struct client *client);
/* Whether a call of this tool may have to wait in a queue. */
bool tool_may_queue(const char *name);
