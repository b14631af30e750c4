/*
 * Keeps what a command writes to protected files away from the host, until it has been checked.
 *
 * A copy of each protected file or folder, its stand-in, is mounted over it. The protector looks at
 * both before and after each command, and every so often in between. A harmless change goes to the
 * host. Any other is kept in the workspace's store, from where later sandboxes show it.
 *
 * No mount can cover a file that is missing, or that the host has just replaced. Such a file is
 * exposed: a command writes the real one. The protector then checks the real one in the same way,
 * and puts the host's version back.
 */
#pragma once

#include "common/protect/lookup_record.h"
#include "common/protect/pending_store.h"
#include "keeper/limits/limiter.h"

/* The sandbox's CPU time at two looks. Processes that have used none have written nothing. */
struct activity {
    uint64_t earlier, latest; /* Digests. 0 means that a process was running. */
    bool is_seen;             /* Since the earlier look. */
};

/* A path of git's index as it was when a command began. */
struct index_note {
    const char *index, *tree, *path;
    const char *id; /* NULL if the index did not have it. */
};

/* The inotify watches on the witnesses: witness_watch.c. */
struct witness_watch {
    int events;             /* -1 where there are few witnesses, or no instance could be had. */
    size_t newest, allowed; /* Watches are numbered from 1. */
    bool was_silent;        /* Nothing was reported between the last look and this one. */
};

/* The work that is done ahead of a command: standby.c. */
struct standby {
    uint64_t next, wait;
    bool awaits_first_command; /* Of a spare. */
    unsigned layings;          /* How often it has laid the guards. */
    struct witnesses masked;   /* The host's files under the masks. */
};

/* The last search for paths to hide, if it found each one masked already: guarding.c. */
struct mask_search {
    strings hidden;
    struct lookup_record lookups;
    int root; /* The sandbox's, or -1 if there is no such search. */
};

/* The host's files under a session's masks. Each takes a descriptor, so only the first are held. */
struct masked_files {
    int fds[64];
    size_t count;
};

struct protector {
    const struct plan *plan;
    const struct limiter *limiter;
    const int *namespaces; /* The keeper's. They are -1 while no mount can be made. */
    int stand_ins;         /* The top of their tmpfs, or -1. */
    unsigned last_stand_in;

    struct arena arena;
    VEC(struct project *) projects; /* In the order of their paths, which is that of their locks. */
    struct watched *files;          /* In the order in which they were found. */
    size_t held_count, held_max;    /* Of their descriptors. */

    struct arena view_arena;
    struct protected_view view;
    struct arena masks_arena;
    strings masks;          /* The host's paths that are hidden in a writable mount. */
    strings masked_sources; /* The same in any mount. */
    struct masked_files masked_files;
    struct mask_search mask_search;
    struct arena index_arena;
    VEC(struct index_note) index_notes;
    struct checkout overlay; /* The top of a cow workspace, where only the index is watched. */

    struct witness_watch watch;
    struct standby standby;

    bool is_open;
    bool has_lost_guard;   /* The host has moved, removed or replaced a guarded file. */
    bool is_busy;          /* From just before a command until no process is left. */
    bool has_processes;    /* Commands may be writing right now. */
    bool had_processes;    /* Or at any time since the last look. */
    bool is_hurried;       /* Somebody waits for this look, so it puts off as little as it can. */
    bool has_run_git;      /* Since the sandbox was last idle. */
    bool has_outdated_git; /* Since then, a git may remember an inode from before a mount. */
    bool is_tired_of_peers, gave_up_on_history;
    struct activity activity;
    uint64_t look_began; /* As a file time. */
    uint64_t next_look;
    uint64_t verdict_count;    /* It grows with each change that is judged. */
    uint64_t change_count;     /* It grows with each change that becomes pending. */
    uint64_t mounts_under_git; /* It grows with each stand-in that comes while git runs. */

    /* What has not been taken yet. A loss is something that did not turn out as it would outside.
     */
    struct arena news_arena;
    strings notes, losses;
};

enum look_reason {
    LOOK_IN_PASSING, /* Commands have processes, and time has passed. */
    LOOK_AT_END,     /* A command has ended, and other processes remain. */
    LOOK_WHEN_IDLE   /* No process is left. */
};

/* protector.c */
void protector_init(struct protector *protector, const struct plan *plan,
                    const struct limiter *limiter, const int *namespaces);
/* Does what can be done for a command while the sandbox is still being set up. */
int protector_prepare(struct protector *protector, sbx_error **err);
/* For a command that is about to start. `hidden` is as in a plan, or NULL if init lays the guards.
 */
int protector_begin(struct protector *protector, const strings *hidden, sbx_error **err);
/* A failure becomes a loss. */
void protector_look(struct protector *protector, enum look_reason reason);
/* For a sandbox whose removals do not reach the keeper. */
void protector_do_without_listener(struct protector *protector);
/* The paths inside that are read-only, or with `are_for_init` those that init must make so. */
strings protector_read_only(const struct protector *protector, struct arena *arena,
                            bool are_for_init);

/* Whether a stand-in lies on the host's `path`. */
bool protector_has_stand_in(const struct protector *protector, const char *path);

/* standby.c: each of the first three sets the time at which protector_stand_by is due. */
void protector_await_first_command(struct protector *protector);
void protector_await_next_command(struct protector *protector);
void protector_end_standby(struct protector *protector);
/* After a failure no command may run, since some guards may be laid and others not. */
int protector_stand_by(struct protector *protector, sbx_error **err);
/* Whether a command would find the guards as if they were laid only now. */
bool protector_guards_are_in_place(const struct protector *protector);

/* guarding.c */
/* Lets go of the sandbox's root, so that its mounts can end. */
void protector_forget_mask_search(struct protector *protector);
/* For a guest's keeper, which watches no file: lays the guards that the host's keeper has chosen.
 */
int protector_repeat_guards(const struct protector *protector, const strings *read_only,
                            const strings *hidden, sbx_error **err);

/* index_refresh.c */
/* For a program that a command is about to execute. */
void protector_expect_program(struct protector *protector, const char *path);

/* news.c */
/* Adds a note about what has become pending since `change_count` was `since`. */
void protector_list_pending(const struct protector *protector, uint64_t since, struct arena *arena,
                            strings *notes);
void protector_forget_news(struct protector *protector);

/* removal_calls.c */
struct seccomp_notif;
/* Makes an unlink, rmdir or rename for the command, if a stand-in is in its way. Returns what to
 * answer. */
int protector_serve_removal(struct protector *protector, int listener, const char *name,
                            const struct seccomp_notif *notice);
