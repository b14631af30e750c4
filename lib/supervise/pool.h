/* A pool, and the sandboxes that are made from it. */
#pragma once

#include "plan/basis.h"
#include "supervise/keeper_process.h"
#include "workspace/changes.h"

#include <pthread.h>
#include <stdatomic.h>

/* The live mount of a cow workspace, which exists while any sandbox uses it. */
struct shared_overlay {
    size_t users;
    struct changes changes;
    int namespaces[2];
    size_t namespace_count;
};

struct sbx_pool {
    atomic_size_t references;
    struct arena arena;
    struct basis basis;
    struct plan sample; /* For describing it. Only sbx_pool_new makes one. */
    char *audited_policy;
    int executable, report_file, audit_file;
    int payload; /* What a guest kernel starts first, or -1. */
    VEC(int) published;
    const char *proxy_url, *proxy_exceptions;
    atomic_bool swept;

    pthread_mutex_t lock; /* For what follows, and for the report file. */
    struct shared_overlay overlay;
    struct sandbox *spares; /* Made ahead of time; the oldest first. */
    int mount_table;        /* The host's, to learn when it changes. */
};

struct sandbox {
    atomic_size_t references;
    sbx_pool *pool;
    struct arena arena;
    struct plan plan;
    struct keeper_process keeper;
    bool uses_overlay;
    struct sandbox *next_spare;
    struct buf fingerprint; /* Of the host as a spare was made from it. */

    pthread_mutex_t lock;   /* For what follows. */
    struct buf shell_state; /* What the last script of a session left, as shell text. */
};

/* pool.c. *pool may be set even on failure, so that the failure can be recorded in it. */
int pool_create(const sbx_policy *policy, sbx_pool **pool, struct keeper_process *first,
                sbx_error **err);

void pool_release(sbx_pool *pool);

/* spares.c: a waiting sandbox that is as good as a new one, or NULL. */
struct sandbox *spares_take(sbx_pool *pool);
void spares_drop(sbx_pool *pool);

/* sandbox.c. `keeper` is one that was started ahead, or NULL. */
struct sandbox *sandbox_create(sbx_pool *pool, enum sandbox_use use, struct keeper_process *keeper,
                               sbx_error **err);
/* Ends it and waits. What must be said of a cow workspace's changes is added to `notes`. */
void sandbox_dismiss(struct sandbox *sandbox, struct arena *arena, strings *notes);
void sandbox_release(struct sandbox *sandbox);

/* overlay.c */
int overlay_join(sbx_pool *pool, struct channel *keeper, sbx_error **err);
void overlay_leave(sbx_pool *pool, struct arena *arena, strings *notes);

/* A command as the audit log names it, and the variables whose values must not appear there. */
struct audited {
    strings argv, variables;
};

/* records.c */
int records_open(sbx_pool *pool, sbx_error **err);
/* Writes --report and --audit-log. A failure becomes a note of the report. */
void records_write(sbx_pool *pool, const struct audited *command, sbx_report *report);
