/* The state of init, the first process of a sandbox. It decides nothing: the plan did. */
#pragma once

#include "common/wire/messages.h"
#include "init/ruleset.h"

struct inside {
    const struct plan *plan;
    struct arena arena;
    struct channel keeper;
    struct ruleset ruleset;
    struct ready ready;
    VEC(int) handover;  /* The descriptors that go with `ready`. */
    int oom_score;      /* Init's own oom_score_adj, in a session; else -1. */
    int children;       /* A signalfd for SIGCHLD. */
    bool kills_at_exit; /* No pid namespace would end the commands with init. */
    bool sealed, filtered;
};

/* A tier's steps, from a fresh process to a sandbox that only lacks its command. */
typedef int setup_function(struct inside *inside, sbx_error **err);

/* Takes a fresh process through `setup`. */
int init_prepare(struct inside *inside, setup_function *setup, sbx_error **err);
/* Tells the keeper that commands may come, and hands over what it needs. */
int init_announce(struct inside *inside, sbx_error **err);
/* Passes `error`, if there is one, to the keeper, and ends the sandbox. */
_Noreturn void init_exit(struct inside *inside, const sbx_error *error);

/* Sets up, then serves the keeper on `channel` until it goes away. */
_Noreturn void init_main(const struct plan *plan, int channel, setup_function *setup);
