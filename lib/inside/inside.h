/* The state of init, the first process of a sandbox. It decides nothing: the plan did. */
#pragma once

#include "inside/landlock.h"
#include "wire/messages.h"

struct inside {
    const struct plan *plan;
    struct arena arena;
    struct channel keeper;
    struct ruleset ruleset;
    struct ready ready;
    VEC(int) handover; /* The descriptors that go with `ready`. */
    int oom_score;     /* Init's own oom_score_adj, in a session; else -1. */
    int children;      /* A signalfd for SIGCHLD. */
    bool sealed, filtered;
};

/* A tier's steps, from a fresh process to a sandbox that only lacks its command. */
typedef int setup_function(struct inside *inside, sbx_error **err);

setup_function setup_namespaces, setup_shared_host;

/* Sets up, then serves the keeper on `channel` until it goes away. */
_Noreturn void init_main(const struct plan *plan, int channel, setup_function *setup);
