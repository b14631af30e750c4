/* A live sandbox or server, as the program that holds it sees it. Each file calls only later ones.
 */
#pragma once

#include "caller/run/process.h"
#include "common/live/live_protocol.h"

/* Another program's connection. */
struct client {
    struct client *next;
    struct channel channel;
    bool has_asked;       /* Its one request has come. */
    bool awaits_stop;     /* It stays connected until the sandbox is gone. */
    sbx_process *process; /* Its command, while that runs. */
    bool has_terminal;    /* That has one of its own. */
    bool is_elsewhere;    /* That is a script of sbx-sh, in a folder that is not the host's. */
};

/* A connect that a keeper holds. */
struct waiter {
    uint64_t link, id;
    uint64_t tag;
};

/* All the connects to one host and port. */
struct question {
    struct question *next;
    uint64_t number;
    struct arena arena;
    const char *host; /* As --allow-host takes it, with the port. */
    uint16_t port;
    const char *name; /* The host alone. */
    const char *command, *text;
    VEC(struct waiter) waiters;
};

/* A question that did not end in a yes. */
struct refusal {
    char host[HOST_NAME_SIZE + 16];
    uint64_t tag;
    enum host_verdict verdict;
    uint64_t time; /* 0 for a free place. */
};

enum { REFUSALS_MAX = 16 };

struct questions {
    struct question *open; /* The oldest first. */
    uint64_t last_number;
    struct refusal refusals[REFUSALS_MAX];
    struct arena arena;
    host_rules denied; /* By sbx_deny. A port of 0 stands for any. */
};

/* From sbx_live_add_pool. */
struct added_pool {
    struct added_pool *next;
    struct arena arena;
    const char *changes; /* Or NULL. */
    strings ports;
    sbx_pool *pool;

    /* While a grant is being made. */
    struct widened_policy *widened;
    json_object *audited_policy;
};

struct sbx_live {
    struct arena arena;
    const char *name;
    const char *command; /* For the list. */
    time_t started;
    sbx_policy *policy;
    sbx_pool *pool;
    struct added_pool *added_pools;
    /* A server has neither of these two. */
    struct sandbox *sandbox; /* Of a named run. */
    sbx_session *session;    /* Of a sandbox with no command. */

    int listener;
    int events; /* The epoll descriptor that the caller polls. */
    struct client *clients;
    bool is_stopping;
    uint64_t kill_at; /* After a request to stop, when the commands' time to end is up. Else 0. */
    struct questions questions;
};

/* connections.c */
void clients_step(sbx_live *live);
/* Ends their commands, at `kill_at` if they take that long, and sends the results. */
void clients_end_commands(sbx_live *live);
/* Hangs up on them. `failure` is NULL, or what went wrong at the sandbox's end. */
void clients_close(sbx_live *live, const char *failure);

/* shell_checks.c */
/* Refuses a script of sbx-sh that would run under another policy, or in another folder, unnoticed.
 */
int shell_check(const sbx_live *live, const struct live_request *request, bool *is_elsewhere,
                sbx_error **err);
/* The note for a script that `is_elsewhere`. */
const char *shell_elsewhere_note(struct arena *arena, const sbx_live *live);

/* grants.c */
/* `words` are names of options, each followed by its value. What to tell the user goes to `said`.
 */
int grant(sbx_live *live, const strings *words, bool saves, const char *by, struct buf *said,
          sbx_error **err);

/* lower_limits.c */
/* `policy` is that of `live`, with a grant's options added. */
int check_no_lower_limit(const sbx_live *live, const sbx_policy *policy, sbx_error **err);

/* added_pools.c */
/* The server's policy, with the pool's own changes folder and ports. */
sbx_policy *added_pool_policy(const sbx_policy *servers, const struct added_pool *added,
                              sbx_error **err);
/* A grant that is prepared for all of them is taken by all or none, and in either case ended. */
void added_pools_take_grant(sbx_live *live);
void added_pools_end_grant(sbx_live *live);
void added_pools_free(sbx_live *live);

/* save_grant.c */
/* Adds the members of `granted` to the policy file at `path`. */
int save_grant(const char *path, json_object *granted, sbx_error **err);

/* questions.c */
/* Hears the keepers. */
void questions_step(sbx_live *live);
struct question *questions_find(const sbx_live *live, uint64_t number);
void question_refuse(sbx_live *live, struct question *question);
/* Answers yes to those whose host is allowed by now. */
void questions_take_grant(sbx_live *live);
int questions_deny(sbx_live *live, const char *host, sbx_error **err);
void questions_free(struct questions *questions);
