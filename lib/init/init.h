/* Init, the first process of a sandbox. It decides nothing: the plan did. */
#pragma once

#include "common/wire/messages.h"
#include "init/ruleset.h"

/* The state of a sandbox's first process, which is init or the bridge. */
struct inside {
    const struct plan *plan;
    struct arena arena;
    struct channel keeper;
    struct ruleset ruleset;
    struct ready ready;
    VEC(int) handover;  /* The descriptors that go with `ready`. */
    int oom_score;      /* Its own oom_score_adj, if it avoids the OOM killer; else -1. */
    int children;       /* A signalfd for SIGCHLD. */
    bool kills_at_exit; /* No pid namespace would end the commands with it. */
    bool has_no_rights; /* Only Landlock may still be missing. */
    bool sealed;        /* It has given up its privileges. */
    bool filtered;      /* It is under the filter, so commands load none. */
};

/* A tier's steps, from a fresh process to a sandbox that only lacks its command. */
typedef int setup_function(struct inside *inside, sbx_error **err);

/* stages.c: takes a fresh process through `setup`. */
int init_prepare(struct inside *inside, setup_function *setup, sbx_error **err);
/* Tells the keeper that commands may come, and hands over what it needs. */
int init_announce(struct inside *inside, sbx_error **err);
/* Passes `error`, if there is one, to the keeper, and ends the sandbox. */
_Noreturn void init_exit(struct inside *inside, const sbx_error *error);

/* init.c: goes through those stages, and serves the keeper on `channel` until it goes away. */
_Noreturn void init_main(const struct plan *plan, int channel, setup_function *setup);
