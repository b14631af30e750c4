/* The bridge: the first process of a monitor's sandbox. It passes commands on to the guest. */
#pragma once

#include "init/init.h"
#include "tiers/guest/mirror/mirror.h"
#include "tiers/guest/monitor_log.h"
#include "tiers/guest/network/bridge_network.h"
#include "tiers/guest/staging.h"
#include "tiers/guest/tunnel.h"

enum { SCRIPT_FILES_MAX = 3 };

/* A loss is output or a change that did not reach the host. It fails the run. */
enum note_kind { NOTE_PLAIN = ' ', NOTE_LOSS = '!' };

struct bridged_command {
    uint32_t id;                   /* 0 marks a free slot. */
    int files[SCRIPT_FILES_MAX];   /* A script's memory files, or -1. */
    int numbers[SCRIPT_FILES_MAX]; /* The descriptor that each has in the command. */
    bool ended;                    /* The guest has sent its result. */
    bool cut_short;   /* It was cancelled or timed out, so its output waits for no slow reader. */
    bool done;        /* Its changes have been fetched. */
    int status;       /* Its exit status in the guest. */
    struct buf notes; /* One a line, each after its enum note_kind. */
    uint64_t give_up_at; /* On a reader that does not take the last output. */
    uint64_t drained_by; /* When its connections have had their time to send, or 0. */
};

/*
 * Files travel one way at a time: if both ends sent changes at once, each end would take the
 * other's for the newer. While the bridge waits for the guest, the keeper's orders wait too.
 */
enum bridge_turn {
    TURN_FREE,
    TURN_STARTING, /* The guest is taking the host's changes, and then starts a command. */
    TURN_FETCHING, /* It is sending its own. */
    TURN_FETCHED   /* Those wait for their commit. */
};

struct bridge {
    struct inside inside;
    struct channel link;
    struct monitor_log log;
    struct tunnel tunnel;
    struct mirror mirror;
    struct bridge_network network;
    VEC(struct bridged_command) commands;
    enum bridge_turn turn;
    uint32_t turn_id; /* The command that the turn is for. */
    bool greeted;
    bool ready;
    sbx_error *error;
};

/* A tier's step that starts its monitor, or takes a running one. It sets `link` and `log`. */
typedef int monitor_starter(struct bridge *bridge, sbx_error **err);

/* Sets up as init does, starts the monitor, and serves the keeper on `channel`. */
_Noreturn void bridge_main(const struct plan *plan, int channel, setup_function *setup,
                           monitor_starter *start_monitor);
/* Acts on one message of the guest. Fails if it breaks the rules. */
int bridge_handle_message(struct bridge *bridge, const struct message *message);
void bridge_pass_violation(struct bridge *bridge, const struct violation *violation);

/* monitor_spawn.c: runs the plan's monitor. It takes `scratch`, a drive's file, which may be -1. */
int monitor_spawn(struct bridge *bridge, int scratch, sbx_error **err);
