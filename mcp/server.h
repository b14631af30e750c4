/* The server that runs commands: its state, and what its parts ask of each other. */
#pragma once

#include "options.h"
#include "transport.h"

#define HANDLE_SIZE 48
#define META_PREFIX "io.modelcontextprotocol/"

enum revision { REV_2024_11_05, REV_2025_03_26, REV_2025_06_18, REV_2025_11_25, REV_2026_07_28 };

/* Whom the server talks to: the one client on stdio, or one POST. */
struct peer {
    struct line_writer out;
    enum revision revision; /* For the requests that name none. */
    bool greeted, met_stateless;
    const void *owner;              /* Of the sessions and jobs that it may use. */
    char conversation[HANDLE_SIZE]; /* Within which a request's id is unique. */
    size_t open;                    /* Its requests that have no answer yet. */
    int refusal;                    /* The code of the last that the protocol itself refused. */
};

/* Where the answer to one request goes. Answer it, or drop it, exactly once. */
struct request {
    struct peer *peer;
    json_object *id;
    enum revision revision;
    struct batch *batch;
};

struct session {
    struct session *next;
    char handle[HANDLE_SIZE];
    const void *owner;
    sbx_session *sandbox;
    uint64_t used_at;
};

/* A command: queued, running for a call, or running as a background job. */
struct task {
    struct task *next;
    const void *owner;
    sbx_command *command; /* While it is queued. */
    size_t weight;        /* The bytes that it holds meanwhile. */
    sbx_process *process;
    const sbx_report *report;
    uint64_t lingers_until; /* After the report: freeing it would wait for its sandbox's end. */
    size_t ticket;
    char session[HANDLE_SIZE], job[HANDLE_SIZE]; /* Or "". */
    uint64_t timeout;
    bool timeout_cut; /* By --max-timeout. */

    struct request request; /* Its id is NULL when nobody waits. */
    uint64_t answer_at;     /* For a call to control_job. */
    uint64_t used_at;
    json_object *progress_token;
    uint64_t progress_at;
    int64_t progress;
    char *last_line;
};

struct server {
    struct options options;
    sbx_pool *pool;
    struct peer stdio;
    char replica[9]; /* In each handle, so that another server can tell that it is not its own. */
    uint64_t outcomes[SBX_EXEC_FAILED + 1], command_time; /* Of all that have ended. */
    size_t room;                                          /* For sandboxes. */
    uint64_t fill_at; /* When to make sandboxes ahead of time. */
    struct task *tasks;
    struct session *sessions;
};

extern const struct service server_service;

/* protocol.c */
/* The revision of this name, or -1. */
int protocol_revision(const char *name);
/* The response to a request in a revision that there is not. */
json_object *protocol_unsupported(json_object *id, const char *version);
/* A NULL `text` stands for one that was too long. */
void protocol_receive(struct server *server, struct peer *peer, const char *text, size_t length);
void protocol_take(struct server *server, struct peer *peer, json_object *message);
void answer(struct request *request, json_object *result);
/* Sends a whole response, or with NULL none. */
void answer_with(struct request *request, json_object *response);

/* tools.c */
json_object *tools_list(const struct server *server, enum revision revision);
void tools_call(struct server *server, struct request *request, json_object *params);

/* arguments.c. Each returns NULL, or what is wrong, to free. An absent argument leaves *out. */
char *argument_text(json_object *arguments, const char *name, const char **out);
char *argument_seconds(json_object *arguments, const char *name, uint64_t *out);
char *argument_flag(json_object *arguments, const char *name, bool *out);
char *argument_signal(json_object *arguments, int *out);
char *argument_env(json_object *arguments, sbx_command *command);

/* results.c. `structured` may be NULL. */
void answer_text(struct request *request, const char *text, json_object *structured);
void answer_failure(struct request *request, const char *text);
/* The output and the state of a command, to whoever waits for it. */
void answer_task(struct server *server, struct task *task);

/* tasks.c */
/* Takes the request and the command from `task`, which is a model. */
void tasks_add(struct server *server, const struct task *task, bool background);
struct task *tasks_find_job(struct server *server, const void *owner, const char *handle);
/* One request of the peer's conversation or, with a NULL `id`, all of the peer's own. */
void tasks_cancel(struct server *server, const struct peer *peer, json_object *id);
size_t tasks_queued(const struct server *server);
/* The sandboxes that exist; with `lasting`, only those that no queued call can wait for. */
size_t sandboxes_in_use(const struct server *server, bool lasting);

/* sessions.c */
void make_handle(struct server *server, char handle[HANDLE_SIZE], const char *kind);
/* What to say of a handle that was not found: `usual`, unless it is another server's. */
const char *handle_missing(const struct server *server, const char *handle, const char *usual);
struct session *sessions_find(struct server *server, const void *owner, const char *handle);
void sessions_open(struct server *server, struct request *request);
void sessions_close(struct server *server, struct session *session);
void sessions_prepare(const struct server *server, struct waits *waits);
void sessions_expire(struct server *server);

#define NO_SUCH_SESSION                                                                            \
    "No such session: it was closed, expired or ended, and its files and processes are gone. "     \
    "Call open_session for a new one."
