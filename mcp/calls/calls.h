/* What the files that serve tool calls offer each other. Each calls only those listed above it. */
#pragma once

#include "server_clients.h"

enum task_state {
    TASK_QUEUED,
    TASK_STARTING, /* Its worker makes its command, and starts it. */
    TASK_RUNNING,
    TASK_LINGERING, /* It has its report, but freeing its process would wait for the sandbox. */
    TASK_ENDED      /* It holds no process or descriptor. A job stays so until it expires. */
};

enum task_kind { KIND_SCRIPT, KIND_READ_FILE, KIND_WRITE_FILE, KIND_EDIT_FILE, KIND_UNDO };

/* The arguments that a command is made from. Each object holds a reference, or is NULL. */
struct command_parts {
    json_object *script;
    json_object *cwd;
    json_object *input; /* Or a file's content, an edit's new text, or the text to search for. */
    json_object *env;
    json_object *path;
    json_object *old_text;
    uint64_t first, count; /* Of the lines to read. */
    unsigned step;         /* To undo, or 0 for the last. */
};

/* A command, for a call or as a background job; or, without a command, a call that waits. */
struct task {
    struct task *next;
    enum task_state state;
    enum task_kind kind;
    struct client *owner;
    struct session *session; /* Or NULL. */
    bool background;
    bool has_terminal;
    char *label;           /* The start of a job's command, to list it by. */
    char job[HANDLE_SIZE]; /* "" for a forgotten job, and for a call unless it is to be repeated. */
    uint64_t timeout;
    bool timeout_cut; /* --max-timeout has shortened it. */

    /* Until it runs. */
    struct command_parts parts;
    size_t weight;   /* The bytes that it holds in a queue. */
    uint64_t number; /* Counts up in the order of arrival. */
    struct worker worker;
    const struct mcp_server *server;
    sbx_error *error;

    sbx_process *process;
    bool had_turn; /* It has been stepped since the last round in which every task could be. */

    /* After its end. */
    char *report;           /* As JSON. */
    char *output;           /* What nobody has been given yet. */
    uint64_t output_number; /* Under which that is kept, or that read_output asks for; or 0. */

    struct request request; /* Its id is NULL when nobody waits. */
    uint64_t answer_at;     /* When a call to control_job stops waiting. */
    bool awaits_text;       /* It also stops when the text of wait_for has come. */
    uint64_t used_at;
    json_object *progress_token;
    uint64_t progress_at;
    int64_t progress;
    char *last_line;
};

/* NULL stands for any client. */
static inline bool is_owned_by(const struct client *owner, const struct client *client)
{
    return !client || owner == client;
}

/* The longest that --max-timeout lets a call take. */
static inline uint64_t longest_wait(const struct mcp_server *server)
{
    if (!server->options.max_timeout)
        return NEVER;
    return server->options.max_timeout;
}

#define DEFAULT_TIMEOUT (15 * SECOND)

#define each_task(item, server) for (struct task *item = (server)->tasks; item; item = item->next)
#define each_session(item, server)                                                                 \
    for (struct session *item = (server)->sessions; item; item = item->next)

/* arguments.c. Each returns NULL, or what is wrong, to free. An absent argument leaves *out. */
char *argument_required(json_object *arguments, const char *name, const char **out);
char *argument_text(json_object *arguments, const char *name, const char **out);
char *argument_seconds(json_object *arguments, const char *name, uint64_t *out);
char *argument_count(json_object *arguments, const char *name, uint64_t *out);
char *argument_flag(json_object *arguments, const char *name, bool *out);
char *argument_signal(json_object *arguments, int *out);
char *argument_env(json_object *arguments, json_object **out);

/* task_command.c */
/* About how many bytes the parts hold. */
size_t command_weight(const struct command_parts *parts);
void command_parts_free(struct command_parts *parts);
/* Makes a task's command and starts it. That sets its `process`, or else its `error`. */
void command_spawn(void *task);

/* results.c */
struct reply {
    const char *text;
    const char *picture_type; /* Unless it is NULL, `text` is such a picture in base64. */
    const char *notes;        /* Or NULL. */
    bool failed;
    json_object *structured; /* Or NULL. send_reply takes it over. */
};

void send_reply(struct request *request, struct reply reply);
/* `structured` may be NULL. */
void answer_text(struct request *request, const char *text, json_object *structured);
void answer_failure(struct request *request, const char *text);
/* The output and the state of a command, to whoever waits for it. */
void answer_task(struct mcp_server *server, struct task *task);

/* file_results.c */
void answer_file_task(struct task *task, const sbx_report *report);

/* tasks.c */
/* Takes the request. */
struct task *task_new(struct request *request);
void task_free(struct task *task);
/* Answers with a failure, and frees it. */
void task_refuse(struct task *task, const char *why);
/* Takes a task that has left its queue. */
void task_start(struct mcp_server *server, struct task *task);
/* Whether it holds, or is getting, a running process. */
bool task_is_active(const struct task *task);
/* Ends its command, if it has one. Nobody can ask for it afterwards. */
void task_forget(struct task *task);
struct task *tasks_find_job(struct mcp_server *server, const struct client *owner,
                            const char *handle);
/* As sandboxes_in_use, but only those of sessions and jobs, which may never become free. */
size_t sandboxes_held(const struct mcp_server *server, const struct client *client);
void tasks_prepare(struct mcp_server *server, struct watch *watch);
void tasks_step(struct mcp_server *server, const struct watch *watch);
/* The workers of all tasks must be idle. */
void tasks_stop(struct mcp_server *server);

/* queue.c */
/* Takes `task`. If too much waits already, it is refused. */
void queue_add(struct mcp_server *server, struct queue *queue, struct task *task);
/* The first task, or NULL. */
struct task *queue_take(struct mcp_server *server, struct queue *queue);
/* Drops the tasks that request_matches chooses. */
void queue_cancel(struct mcp_server *server, struct queue *queue, const struct peer *peer,
                  json_object *id);
void queue_clear(struct mcp_server *server, struct queue *queue);

/* sessions.c */
/* Finds the session that a call names, if any. Returns false if it has refused the call. */
bool sessions_choose(struct mcp_server *server, struct request *request, const char *handle,
                     struct session **session);
/* Each takes the request, and answers it when the work is done. */
void sessions_open(struct mcp_server *server, struct request *request);
void session_close(struct session *session, struct request *request);
/* Nobody waits for the answer any more. */
void session_cancel(struct session *session);
void sessions_prepare(struct mcp_server *server, struct watch *watch);
void sessions_step(struct mcp_server *server, const struct watch *watch);
void sessions_stop(struct mcp_server *server);

/* schedule.c */
/* Takes a new task, and starts it when its turn comes. */
void schedule_add(struct mcp_server *server, struct task *task);
/* Starts the tasks whose turn has come. */
void schedule_step(struct mcp_server *server);

/* change_listing.c: the calls of workspace_changes and undo_changes. */
void changes_add(struct mcp_server *server, struct task *task);
void changes_step(struct mcp_server *server, struct client *client);
void changes_stop(struct client *client);

/* dismissal.c: releases a dismissed client, once nothing of it is at work. */
void dismissal_step(struct mcp_server *server, struct client *client);

/* holdings.c: a newline and a line for each of the client's sessions and jobs, to free. */
char *holdings_describe(const struct mcp_server *server, const struct client *client);

/* Returns NULL if it took the request, or else what is wrong with the arguments, to free. */
typedef char *tool_function(struct mcp_server *server, struct request *request,
                            json_object *arguments, json_object *meta);

/* file_tools.c */
tool_function read_file, write_file, edit_file;

/* job_tool.c */
tool_function control_job;

/* output_tool.c */
tool_function read_output;
void reading_step(struct mcp_server *server, struct client *client);
void reading_stop(struct client *client);

/* tools.c */
json_object *tools_list(const struct mcp_server *server, enum revision revision);
/* Takes the request. */
void tools_call(struct mcp_server *server, struct request *request, json_object *params);

#define NO_SUCH_SESSION                                                                            \
    "No such session: it was closed, expired or ended, and its files and processes are gone. "     \
    "Call open_session for a new one."
