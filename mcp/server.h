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
    const void *owner;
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
};

/* A list of a cow workspace's changes, which a worker makes. */
struct change_listing {
    struct queue waiting;
    uint64_t arrivals; /* The list is fresh enough for the tasks whose numbers are below this. */
    struct worker worker;
    const char *folder;
    size_t limit;
    char *text;
    bool failed;
};

struct mcp_server {
    struct mcp_options options;
    sbx_pool *pool;
    struct server_name name;
    struct elicitation *elicitations; /* The questions that the client has been given. */
    struct peer stdio;
    char replica[9];      /* Part of each handle, so that a server can tell another's handles. */
    size_t sandboxes_max; /* How many fit in memory. */

    /* Totals over the commands that have ended, for /metrics. */
    uint64_t outcomes[SBX_EXEC_FAILED + 1];
    uint64_t command_time;

    struct task *tasks; /* Those that have left their queue. */
    struct session *sessions;
    struct queue sessionless_calls;
    struct queue sessionless_jobs;
    struct change_listing listing;
    /* Totals over all queues. */
    struct {
        size_t tasks;
        size_t jobs;
        size_t bytes;
        uint64_t arrivals;
    } queued;

    uint64_t fill_at; /* When to make sandboxes ahead of time. */
    struct worker filler;
    int events; /* An epoll descriptor for the workers. It is valid if `has_events`. */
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
/* Whether a queued task is this owner's. An owner with none may add one even to full queues. */
bool owner_is_waiting(const struct mcp_server *server, const void *owner);
/* The number of sessions, and of running commands that have a sandbox of their own. */
size_t sandboxes_in_use(const struct mcp_server *server);
