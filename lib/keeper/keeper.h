/*
 * The keeper: one small process outside each sandbox. It owns the deadlines, the violation
 * listener, the relay's life and the clean-up, so that they work while the caller is busy,
 * suspended or dead. It ends with its sandbox.
 */
#pragma once

#include "common/protect/protected.h"
#include "keeper/memory_folders.h"
#include "keeper/network/network.h"
#include "keeper/streams.h"
#include "keeper/tier.h"

/* Seen only if the caller is there after all. */
#define LOST_CALLER "the sandbox's keeper could not hear from its caller"

enum run_state {
    RUN_WAITING, /* For a guest to boot, or a spare to be finished: its guards come from outside. */
    RUN_STARTING, /* Sent to init. */
    RUN_RUNNING,
    RUN_ENDING,   /* Its outcome is known; its processes are being killed. */
    RUN_FLUSHING, /* Its last output is being passed on. */
    RUN_REPORTED  /* Kept while what it left in the background needs its listener or its pipes. */
};

/* A command has exited, and the processes that it left may still be at work. */
struct leftovers {
    bool awaited;
    struct event exit;
    uint64_t next_look, give_up_at;
    unsigned idle_looks; /* In a row. */
};

/* One command. */
struct run {
    struct run *next;
    uint32_t id;
    enum run_state state;
    struct arena arena;
    struct channel caller;
    struct message request; /* While it waits. */
    struct streams streams;
    int listener;
    bool follow_violations;
    uint64_t timeout, cpu_time;
    uint64_t started, deadline; /* The deadline is that of the present state. */
    struct leftovers leftovers;
    struct event exit;              /* While `exit_wait` is under way. */
    struct network_wait exit_wait;  /* For violations that came before its exit. */
    struct network_wait count_wait; /* For the counts of its traffic. */
    struct usage before;
    uint64_t charged_before; /* To all commands' accounts, when it began. */
    uint64_t own_cpu;        /* Its own account, which may be gone before it is. */

    struct result result;
};

struct keeper;

/* What differs between commands that init runs and those that a guest does. */
struct run_rules {
    bool asks;         /* A command is ended by an order, not by killing the sandbox. */
    bool delegates;    /* Another keeper holds its CPU time and its listener. */
    uint64_t grace;    /* That keeper enforces the timeout too. This bounds one that does not. */
    uint64_t starting; /* How long it may take to start, before its timeout counts. */
    uint64_t clearing; /* How long an order to end may take before the sandbox is ended, or 0. */
    const char *cut_short; /* The note for that, or NULL. */
    void (*cleared)(struct keeper *keeper, struct run *run, const struct event *event,
                    const char *note);
    /* For MSG_ENDED and MSG_VIOLATION, which init never sends; else NULL. */
    void (*ended)(struct keeper *keeper, struct run *run, const struct message *message);
    void (*violation)(struct keeper *keeper, const struct message *message);
};

enum sandbox_state { SANDBOX_STARTING, SANDBOX_READY, SANDBOX_DYING, SANDBOX_GONE };

struct keeper {
    struct arena arena;
    struct plan plan;
    struct channel caller;
    int caller_pidfd;

    enum sandbox_state state;
    const struct tier_ops *tier;
    struct run_rules rules;
    struct init_process init;
    struct limiter limiter;
    struct memory_folders folders;
    uint64_t cpu_time;      /* The limit, which is the same for each command. */
    bool background_killed; /* For that limit, and no result has said so yet. */

    int namespaces[2]; /* User and mount, in a session or a spare. */
    int listener;      /* Where all commands share init's filter. */
    bool activated;    /* Init has had its first command, and can mount no more. */
    bool armed;
    uint64_t next_sample, alert_until;
    sbx_error *failure; /* Why no command can run. */
    strings degraded;

    struct arena protected_arena;
    protected_list protected_files; /* As they were last seen. */

    struct network *network; /* NULL if the sandbox has no network namespace to serve. */
    struct run *runs;        /* The newest first. */
    uint32_t last_id;
};

/* serve.c: the whole life of a keeper whose caller is at KEEPER_CHANNEL_FD. */
int keeper_main(tier_finder *find_tier);

/* sandbox.c */
int sandbox_start(struct keeper *keeper, sbx_error **err);
/* Finishes the sandbox if init has ended. */
void sandbox_check_init(struct keeper *keeper);
void sandbox_watch(struct keeper *keeper, struct watch *watch);
void sandbox_step(struct keeper *keeper, const struct watch *watch);
/* Kills everything. Commands that still run end with `outcome`. */
void sandbox_end(struct keeper *keeper, sbx_outcome outcome, const char *message);
/* protection.c */
/* Looks at the protected files again. What there is to say goes to `run`, which may be NULL. */
int protection_review(struct keeper *keeper, struct run *run, bool report_new, sbx_error **err);
/* Lays the guards from outside, where init has given up the right to mount. */
int protection_renew(const struct keeper *keeper, const struct launch *launch, sbx_error **err);

/* runs.c */
struct run_rules init_run_rules(const struct plan *plan);
void run_begin(struct keeper *keeper, struct message *message);
void run_event(struct keeper *keeper, struct message *message);
/* Ends a running command and its processes, for this reason. */
void run_end(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message);
/* Notes the reason only, where the whole sandbox is being ended anyway. */
void run_conclude(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message);
/* Its processes are gone. */
void run_cleared(struct keeper *keeper, struct run *run);
void runs_watch(struct keeper *keeper, struct watch *watch);
void runs_step(struct keeper *keeper, const struct watch *watch);

#define each_run(item, keeper) for (struct run *item = (keeper)->runs; item; item = item->next)

/* leftovers.c */
void leftovers_begin(const struct keeper *keeper, struct run *run, const struct event *exit);
void leftovers_watch(const struct run *run, struct watch *watch);
/* True once, when the command's exit is to be taken. */
bool leftovers_settled(const struct keeper *keeper, struct run *run);

/* budget.c */
void budget_watch(struct keeper *keeper, struct watch *watch);
void budget_step(struct keeper *keeper, const struct watch *watch);
/* Takes the measurements that a command's own will start from. */
void budget_begin(struct keeper *keeper, struct run *run);
/* Measures now, and ends the commands that are over a limit. */
void budget_check(struct keeper *keeper);
/* Fills in what a command used, from the last measurement. */
void budget_account(struct keeper *keeper, struct run *run);

/* findings.c: adds a note for each of the result's findings. */
void findings_explain(const struct plan *plan, struct arena *arena, struct result *result);

/* violations.c */
/* Serves a command's own listener or, with a NULL `run`, the shared one. */
void listener_step(struct keeper *keeper, struct run *run, const struct watch *watch);
/* Reports a violation, which may be nobody's, and ends the sandbox if the policy says so. */
void violation_record(struct keeper *keeper, struct run *run, const struct violation *violation);
/* The command with this id; with 0, the newest that still runs. */
struct run *run_find(struct keeper *keeper, uint32_t id);
/* The network's ways of reporting back; their context is the keeper. */
extern const struct network_hooks keeper_network_hooks;

/* overlay.c: mounts a cow workspace in namespaces of its own, and sends those to the caller. */
int overlay_serve(struct channel *caller, const struct message *request, sbx_error **err);
