/* One sandbox, as the caller holds it: its plan, its keeper, and the channel to that keeper. */
#pragma once

#include "caller/run/pool.h"
#include "caller/run/sources.h"
#include "common/protect/lookup_record.h"

/* What the last script of a session left. All zero is the state before the first. */
struct shell_state {
    const char *directory;
    const char *exports;     /* Shell text: the umask, and the exported variables. */
    const char *definitions; /* Text for bash: its other variables, and its functions. */
    const char *home;        /* NULL if the script has unset HOME. */
    bool has_background;     /* This script or an earlier one has used "&". */
};

/* A session and each of its commands hold a reference. */
struct sandbox {
    atomic_size_t references;
    sbx_pool *pool;
    const struct resolved_policy *resolved; /* The pool's newest when it was made. */
    struct arena arena;
    struct plan plan;
    struct keeper_process keeper;
    bool uses_overlay;
    struct overlay_user overlay_user;
    source_list sources; /* Only a session has these. */

    /* Only a spare has these. */
    struct sandbox *next_spare;
    struct buf fingerprint;       /* Of the host, at the time when the spare was made. */
    struct lookup_record lookups; /* Those of its plan. */
    uint64_t variables;           /* A digest of the caller's, which the plan follows too. */

    pthread_mutex_t lock; /* For what follows, and in a session for the keeper's channel. */
    bool hung_up;
    struct shell_state shell;
    char *shell_text; /* The memory into which `shell` points. */
};

/* Plans a sandbox and has a keeper start it. It takes over `keeper`, or with NULL starts one. */
struct sandbox *sandbox_create(sbx_pool *pool, enum sandbox_use use, struct keeper_process *keeper,
                               sbx_error **err);
/* Sends a message to the keeper. Returns 1 if some of it is still queued, for sandbox_flush. */
int sandbox_post(struct sandbox *sandbox, const struct outgoing *message);
/* Waits until the queue is sent. If it cannot be, the sandbox is ended. */
void sandbox_flush(struct sandbox *sandbox);
/* As channel_receive, from the keeper. */
int sandbox_receive(struct sandbox *sandbox, struct message *message);
/* The error for a keeper that no longer listens, from what it said or else errno. Returns -1. */
int sandbox_unreachable(struct sandbox *sandbox, sbx_error **err);
/* Tells the keeper to end the sandbox, and does not wait. */
void sandbox_hang_up(struct sandbox *sandbox);
/* As overlay_begin_command, if the sandbox has layers. It may wait. */
int sandbox_begin_command(struct sandbox *sandbox, struct launch *launch, struct arena *arena,
                          struct early_news *news, sbx_error **err);
/* Ends the sandbox and waits. What its layers have got since the last step becomes one. */
void sandbox_dismiss(struct sandbox *sandbox, const struct step_report *report);
/* Drops a reference. The last one dismisses the sandbox and frees it. */
void sandbox_release(struct sandbox *sandbox);
