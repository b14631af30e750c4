/*
 * The live mount of a cow workspace and of a writable root, which exists while any sandbox of a
 * pool uses it. Any thread may call these, and each may take time in proportion to the changes.
 */
#pragma once

#include "caller/history/mounted_run.h"
#include "caller/plan/resolved_policy.h"
#include "common/base/channel.h"
#include "common/wire/messages.h"

#include <pthread.h>

/* One sandbox that has the mount. */
struct overlay_user {
    struct overlay_user *next;
    pid_t keeper;
    unsigned commands;  /* That have begun and not ended. */
    bool has_leftovers; /* Its last command left a process. */
    bool has_monitor;   /* That holds files open for a kernel of its own. */
    bool is_only;       /* Its pool will have no other sandbox. */
    bool is_idle;       /* It is the pool's hold, or a spare that has had no command. */
    bool has_left;
    bool has_mounted; /* It was made for one command, and the mount for it. */
};

struct shared_overlay {
    pthread_mutex_t lock; /* For the rest. */
    struct overlay_user *users;
    struct mounted_run run;
    bool was_mounted;
    mode_t top_mode; /* The workspace's, when it was mounted. */
    struct arena arena;
    strings notes; /* From the mounting, for the first command. */
};

/* clang-format off */
#define SHARED_OVERLAY_NONE {.lock = PTHREAD_MUTEX_INITIALIZER, .run = MOUNTED_RUN_NONE}
/* clang-format on */

struct overlay_joiner {
    const struct resolved_policy *resolved;
    const struct plan *plan;
    int executable; /* The keeper's. */
    struct channel *keeper;
};

/* Gives the mount to a sandbox's keeper, after making it if there is none. */
int overlay_join(struct shared_overlay *overlay, struct overlay_user *user,
                 const struct overlay_joiner *joiner, sbx_error **err);
/* Adds an idle user to the mount that a sandbox has. Returns its FIFO (idle_holder.h), or -1. */
int overlay_hold(struct shared_overlay *overlay, struct overlay_user *user);
/* Whether a new mount would lie over the same folders. */
bool overlay_is_current(struct shared_overlay *overlay, const struct resolved_policy *resolved);

/* What is known before a command starts, for its report. */
struct early_news {
    strings notes;
    const char *flaw; /* Why its result cannot be trusted, or NULL. */
};

/* Lets a command see the host's latest saves, and sets its `disk`. */
int overlay_begin_command(struct shared_overlay *overlay, struct overlay_user *user,
                          struct launch *launch, struct arena *arena, struct early_news *news,
                          sbx_error **err);

/* Where the news of a step goes. */
struct step_report {
    const strings *argv; /* Of the command that has ended, or NULL. */
    struct arena *arena;
    struct result *result;
};

/* Makes a step of what has changed, at the end of a command whose sandbox lives on. */
void overlay_end_command(struct shared_overlay *overlay, struct overlay_user *user,
                         const struct step_report *report);
/* The same at the end of a sandbox. The last to leave unmounts. */
void overlay_leave(struct shared_overlay *overlay, struct overlay_user *user,
                   const struct resolved_policy *resolved, const struct step_report *report);
/* As sbx_changes_undo, with what the pool knows already. */
char *overlay_undo(struct shared_overlay *overlay, const struct resolved_policy *resolved,
                   unsigned step, sbx_error **err);
/* At the end of the pool. It removes a folder that sbx named itself, unless that is still needed.
 */
void overlay_close(struct shared_overlay *overlay, const struct resolved_policy *resolved);
