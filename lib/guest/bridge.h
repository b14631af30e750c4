/* The bridge: the first process of a monitor's sandbox. It passes commands on to the guest. */
#pragma once

#include "guest/log.h"
#include "guest/mirror.h"
#include "guest/tunnel.h"
#include "inside/inside.h"

enum { CARRIED_MAX = 3 };

struct crossing {
    uint32_t id; /* 0 marks a free slot. */
    int files[CARRIED_MAX], numbers[CARRIED_MAX];
    bool started, ended, cut_short, done;
    uint64_t give_up_at; /* On a reader that does not take the last output. */
};

struct bridge {
    struct inside inside;
    struct channel link;
    struct monitor_log log;
    struct tunnel tunnel;
    struct mirror mirror;
    VEC(struct crossing) commands;
    bool ready;
    sbx_error *error;
};

_Noreturn void bridge_main(const struct plan *plan, int channel);
/* Acts on one message of the guest. Fails if it breaks the rules. */
int bridge_hear(struct bridge *bridge, const struct message *message);

/* monitor.c: starts the monitor, or takes one that runs already, and sets `link` and `log`. */
int monitor_start(struct bridge *bridge, sbx_error **err);
