/* The server that runs commands: its state, and what its parts ask of each other. */
#pragma once

#include "common/base/worker.h"
#include "mcp_options.h"
#include "request.h"
#include "transport.h"

/* Tasks that wait. All zero is empty. */
struct queue {
    struct task *first, *last;
};

struct session {
    struct session *next;
    char handle[HANDLE_SIZE];
    const void *owner;
    sbx_session *sandbox;
    sbx_session_state state;
    bool needs_step; /* Whatever its descriptor says. */
    bool was_open;
    struct request request; /* To open or to close it. Its id is NULL when nobody waits. */
    struct queue queue;
    bool spawning;       /* A task's worker is using `sandbox`, so the loop must leave it alone. */
    bool call_cancelled; /* Nobody got the last call's result, so the next one must tell of it. */
    bool in_call;        /* A command runs that is no job. */
    uint64_t used_at;
};

/* A list of a cow workspace's changes, which a worker makes. */
struct change_listing {
    struct queue waiting;
    uint64_t arrivals; /* It answers the tasks that are numbered below this. */
    struct worker worker;
    const char *folder;
    size_t limit;
    char *text;
    bool failed;
};

struct mcp_server {
    struct mcp_options options;
    sbx_pool *pool;
    struct peer stdio;
    char replica[9]; /* In each handle, so that another server can tell that it is not its own. */
    uint64_t outcomes[SBX_EXEC_FAILED + 1], command_time; /* Of all that have ended. */
    size_t sandboxes_max;                                 /* For sandboxes. */

    struct task *tasks; /* Those that have left their queue. */
    struct session *sessions;
    struct queue sessionless_calls, sessionless_jobs; /* For those without a session. */
    struct change_listing listing;
    struct {
        size_t tasks, jobs, bytes;
        uint64_t arrivals;
    } queued; /* In all queues together. */

    uint64_t fill_at; /* When to make sandboxes ahead of time. */
    struct worker filler;
    int events; /* An epoll descriptor for the workers, once `has_events`. */
    bool has_events;
    bool has_work; /* The next round must not wait. */
};

extern const struct service server_service;

/* calls/ */
json_object *tools_list(const struct mcp_server *server, enum revision revision);
void tools_call(struct mcp_server *server, struct request *request, json_object *params);
/* One request of the peer's conversation or, with a NULL `id`, all of the peer's own. */
void tasks_cancel(struct mcp_server *server, const struct peer *peer, json_object *id);
size_t tasks_queued(const struct mcp_server *server);
/* Whether any of them is this owner's. One who has none gets in, however many the others have. */
bool owner_is_waiting(const struct mcp_server *server, const void *owner);
/* The sandboxes that exist; with `lasting`, only those that no queued call can wait for. */
size_t sandboxes_in_use(const struct mcp_server *server, bool lasting);
/* A new name that nobody can guess, which starts with three letters of `kind`. */
void make_handle(struct mcp_server *server, char handle[HANDLE_SIZE], const char *kind);
/* Does slow work on a thread. The loop makes a round when it is done. */
void server_offload(struct mcp_server *server, struct worker *worker, void (*work)(void *),
                    void *argument);

/* What to say of a handle that was not found: `usual`, unless it is another server's. */
const char *handle_missing(const struct mcp_server *server, const char *handle, const char *usual);
