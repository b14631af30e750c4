/*
 * The keeper: one small process outside each sandbox. It owns the deadlines, the violation
 * listener, the relay's life and the clean-up, so that they work while the caller is busy,
 * suspended or dead. It ends with its sandbox.
 */
#pragma once

#include "common/wire/link_messages.h"
#include "keeper/memory_folders.h"
#include "keeper/network/network.h"
#include "keeper/protect/protector.h"
#include "keeper/sandbox_namespaces.h"
#include "keeper/streams.h"
#include "keeper/tier_ops.h"

/* A caller that is really gone never reads this. */
#define LOST_CALLER "the sandbox's keeper could not hear from its caller"

/* The states are in the order in which a run passes through them. */
enum run_state {
    RUN_WAITING,  /* For the sandbox to be ready, because the keeper must lay its guards. */
    RUN_STARTING, /* It was sent to init. */
    RUN_RUNNING,
    RUN_ENDING,   /* Its outcome is known, and its processes are being killed. */
    RUN_FLUSHING, /* Its last output is being passed on. */
    RUN_REPORTED  /* It stays while a background process needs its listener or its pipes. */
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
    struct message request; /* The caller's MSG_START, while the run waits. */
    struct streams streams;
    int listener;
    bool follow_violations;
    bool is_job; /* As in struct launch. */
    uint64_t timeout, cpu_time;
    uint64_t started, deadline; /* The deadline is that of the present state. */
    struct leftovers leftovers;
    struct event exit;              /* Init's MSG_EXITED, while `exit_wait` is under way. */
    struct network_wait exit_wait;  /* For violations that came before its exit. */
    struct network_wait count_wait; /* For the counts of its traffic. */
    struct usage before;            /* The sandbox's totals when it began. */
    uint64_t charged_before;        /* The CPU time of all commands' accounts when it began. */
    uint64_t own_cpu;               /* The last total of its account, which may close first. */
    uint64_t changes_told;          /* The keeper's, when it began. */
    uint64_t mounts_under_git;      /* The protector's, when it began. */
    strings losses;                 /* The protector's. They fail it once its status is known. */

    /* With --ask. The first two are those of struct launch. */
    uint64_t tag;
    char label[COMMAND_LABEL_SIZE];
    uint64_t time_lent; /* How far questions have put its deadline off. */

    struct result result;
};

struct keeper;

/* What differs between commands that init runs and those that a guest does. */
struct run_rules {
    bool asks;         /* A command is ended by an order to init, not by killing the sandbox. */
    bool delegates;    /* A guest's keeper enforces its CPU time and holds its listener. */
    uint64_t grace;    /* Added to the timeout, so that the guest's keeper can enforce it first. */
    uint64_t starting; /* How long it may take to start, before its timeout counts. */
    uint64_t clearing; /* How long an order to end may take before the sandbox is ended, or 0. */
    const char *cut_short; /* The note for that, or NULL. */
    /* These take MSG_CLEARED, MSG_ENDED and MSG_VIOLATION. Only a bridge sends the last two. */
    void (*cleared)(struct keeper *keeper, struct run *run, const struct event *event,
                    const char *note);
    void (*ended)(struct keeper *keeper, struct run *run, const struct message *message);
    void (*violation)(struct keeper *keeper, const struct message *message);
    void (*dial)(struct keeper *keeper, struct message *message); /* A bridge's MSG_DIAL. */
    const struct network_hooks *network_hooks;
};

/* Only a live sandbox has one. */
struct caller_link {
    struct channel channel;
    struct held_connect *held; /* The connects that wait for the person. */
    size_t held_count;
    uint64_t counted_until; /* Their commands have been lent the time up to this. */
};

/* What the keeper knows of the room that the layers of a changes folder take. */
struct disk_watch {
    int folder;
    uint64_t tolerated;  /* Past this, a command is ended. 0 while nothing is watched. */
    uint64_t used, room; /* At the last measurement: by the layers, and left on their disk. */
    uint64_t next_look, next_measurement;
    bool is_settling; /* The next measurement only says where things stand after an ending. */
    bool was_over;    /* With no command running. */
};

enum sandbox_state { SANDBOX_STARTING, SANDBOX_READY, SANDBOX_DYING, SANDBOX_GONE };

struct keeper {
    struct arena arena;
    struct plan plan;
    struct channel caller;
    int caller_pidfd;
    struct caller_link link;

    enum sandbox_state state;
    const struct tier_ops *tier;
    struct run_rules rules;
    struct init_process init;
    struct limiter limiter;
    struct memory_folders folders;
    uint64_t cpu_time;      /* The limit, which is the same for each command. */
    bool background_killed; /* A background process passed that limit, and no result says so yet. */
    uint64_t newest_stray;  /* As of the last result: keeper/stray_files.h. */

    int namespaces[NAMESPACE_COUNT]; /* The sandbox's, if init has handed them over. */
    int listener;                    /* Where all commands share init's filter. */
    bool activated;                  /* Init has had its first command, and can mount no more. */
    bool armed;                      /* The limiter's alarm is set. */
    uint64_t next_sample, alert_until;
    sbx_error *failure; /* Why no command can run. */
    strings degraded;

    struct disk_watch disk;

    struct protector protector;
    uint64_t changes_told;  /* The protector's count of pending changes, at the last result. */
    bool guest_is_idle;     /* Its last result said that no process is left. */
    bool ends_when_cleared; /* Its guest is sending back the changes of its last commands. */

    struct relay_process preloaded_relay; /* Until the network takes it over. */
    struct network *network; /* NULL if the sandbox has no network namespace to serve. */
    struct run *runs;        /* The newest first. */
    uint32_t last_id;        /* 0 until the first command comes. */
};

#define each_run(item, keeper) for (struct run *item = (keeper)->runs; item; item = item->next)

static inline bool sandbox_outlives_commands(const struct keeper *keeper)
{
    return keeper->plan.keeper.outlives_commands;
}

/* The first command of a named run is treated as one that has a sandbox to itself. */
static inline bool run_is_main(const struct keeper *keeper, const struct run *run)
{
    return keeper->plan.use == USE_AS_NAMED_RUN && run->id == 1;
}

/* The exit status that a shell gives a command which a signal has ended. */
static inline int status_of_signal(int signal)
{
    return 128 + signal;
}

/* Returns the command with this id. With 0, it returns the newest that still runs. */
static inline struct run *run_find(struct keeper *keeper, uint32_t id)
{
    each_run (run, keeper) {
        if (run->id == id)
            return run;
        if (id == 0 && run->state < RUN_ENDING)
            return run;
    }
    return NULL;
}

/* The listener on which the calls of the command with this id arrive. */
static inline int listener_of(struct keeper *keeper, uint32_t id)
{
    const struct run *run = run_find(keeper, id);
    if (run && run->listener >= 0)
        return run->listener;
    return keeper->listener;
}

/* The keeper's files. Each calls only those that come after it here. */

/* loop.c */
/* The whole life of a keeper whose caller is at KEEPER_CHANNEL_FD. Returns its exit status. */
int keeper_main(tier_finder *find_tier);

/* cache_mounts.c */
/* Mounts a pool's lasting caches in namespaces of their own, and sends those to the caller. */
int caches_serve(struct channel *caller, const struct message *request, sbx_error **err);
/* Takes the caller's MSG_CACHES, and makes the copies that init will mount. */
int caches_take(struct keeper *keeper, const struct message *message, sbx_error **err);

/* overlay_mount.c */
/* Three steps of making mounts that many sandboxes share. `purpose` is for a message. */
int overlay_make_namespaces(const struct identity *identity, const char *purpose, sbx_error **err);
int overlay_act_as(const struct identity *identity);
int overlay_send_namespaces(struct channel *caller, const struct identity *identity);
/* Mounts a changes folder's layers in namespaces of their own, and sends those to the caller. */
int overlay_serve(struct channel *caller, const struct message *request, sbx_error **err);

/* sandbox_start.c */
int sandbox_start(struct keeper *keeper, sbx_error **err);

/* init_messages.c */
void sandbox_watch(struct keeper *keeper, struct watch *watch);
void sandbox_step(struct keeper *keeper, const struct watch *watch);
/* Finishes the sandbox if init has ended. */
void sandbox_check_init(struct keeper *keeper);

/* runs.c */
void runs_watch(struct keeper *keeper, struct watch *watch);
void runs_step(struct keeper *keeper, const struct watch *watch);

/* run_events.c */
/* Takes what init says about a command. */
void run_event(struct keeper *keeper, struct message *message);
/* Takes an exit that had to wait for the command's leftovers or for the relay, if it is due. */
void run_resume_exit(struct keeper *keeper, struct run *run);

/* run_launch.c */
/* Takes over the caller's MSG_START. */
void run_begin(struct keeper *keeper, struct message *message);
/* Sends a waiting command to init, if the sandbox can take it by now. */
void run_launch_if_possible(struct keeper *keeper, struct run *run);
/* Has the wall time and the timeout count from `started`. */
void run_set_clock(struct run *run, uint64_t started);

/* Each of these three is given a call that the filter has stopped. */
/* lookups.c */
void lookups_note(const struct plan *plan, struct run *run, const char *name,
                  const struct seccomp_notif *notice);
/* nested_removals.c: returns 0, an errno or CALL_CONTINUES. */
int nested_removal_serve(struct keeper *keeper, int listener, const char *name,
                         const struct seccomp_notif *notice);
/* setgid_folders.c: returns whether it has made the call, and then sets *answer. */
bool setgid_folder_serve(const struct plan *plan, int listener, const char *name,
                         const struct seccomp_notif *notice, int *answer);

/* listener.c */
/* Takes the listener that comes with a message of init's. */
int listener_take(struct message *message);
/* Serves a command's own listener or, with a NULL `run`, the shared one. */
void listener_step(struct keeper *keeper, struct run *run, const struct watch *watch);
/* Reports a violation, which may be nobody's, and ends the sandbox if the policy says so. */
void violation_record(struct keeper *keeper, struct run *run, const struct violation *violation);
/* The network's ways of reporting back; their context is the keeper. */
extern const struct network_hooks keeper_network_hooks;

/* link_to_caller.c */
/* Takes the caller's MSG_LINK. */
void link_begin(struct keeper *keeper, struct message *message);
void link_watch(const struct keeper *keeper, struct watch *watch);
void link_step(struct keeper *keeper, const struct watch *watch);
/* The network's hook `asks`. */
void link_ask(void *keeper, uint64_t id, struct network_call call, const char *host, uint16_t port);

/* budget.c */
void budget_watch(struct keeper *keeper, struct watch *watch);
void budget_step(struct keeper *keeper, const struct watch *watch);
/* Measures now, and ends the commands that are over a limit. */
void budget_check(struct keeper *keeper);

/* disk_limit.c */
void disk_limit_begin(struct keeper *keeper, const struct disk_use *use);
void disk_limit_watch(const struct keeper *keeper, struct watch *watch);
void disk_limit_step(struct keeper *keeper);

/* termination.c */
/* Ends a command and its processes, for this reason. */
void run_end(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message);
/* Only notes the reason, for when the whole sandbox is being ended anyway. */
void run_conclude(struct keeper *keeper, struct run *run, sbx_outcome outcome, const char *message);
/* Ends a command that never started. `status` is sbx's exit status. */
void run_refuse(struct keeper *keeper, struct run *run, int status, const char *message);
/* Enters RUN_ENDING, for a command whose outcome is set. */
void run_begin_ending(struct keeper *keeper, struct run *run, uint64_t ended);
void run_kill_processes(struct keeper *keeper, const struct run *run);
/* Enters RUN_FLUSHING, now that its processes are gone. */
void run_cleared(struct keeper *keeper, struct run *run);
/* When an order to end that is given now must have been carried out. */
uint64_t clearing_deadline(const struct keeper *keeper);
/* Kills everything. Commands that still run end with `outcome`. */
void sandbox_end(struct keeper *keeper, sbx_outcome outcome, const char *message);
/* Reaps init, and removes what the sandbox had on the host. */
void sandbox_finish(struct keeper *keeper);

/* run_suspension.c: init says that `signal` has stopped the command. */
void run_stopped(struct keeper *keeper, struct run *run, int signal);

/* run_usage.c */
/* Takes the measurements that a command's own will start from. */
void usage_begin(struct keeper *keeper, struct run *run);
/* A command's CPU time, from the last measurement. */
uint64_t usage_cpu(const struct keeper *keeper, struct run *run);
/* Fills in what a command used, from the last measurement. */
void usage_report(struct keeper *keeper, struct run *run);

/* protection.c */
/* Whether anything in the sandbox could write to the host's files now. */
bool sandbox_has_processes(const struct keeper *keeper);
void protection_init(struct keeper *keeper);
/* Takes a first look while init is setting up, if a command is about to come. */
int protection_prepare(struct keeper *keeper, sbx_error **err);
/* Finds the stand-ins' tmpfs among the folders that init has handed over. */
void protection_take_stand_ins(struct keeper *keeper);
/* Lays the guards for a command, or adds them to `launch` if init will. */
int protection_begin(struct keeper *keeper, struct run *run, struct launch *launch,
                     sbx_error **err);
/* Checks what a command has written, and completes its result. */
void protection_end(struct keeper *keeper, struct run *run);
/* Does what is due ahead of the next command. After a failure the sandbox must end. */
int protection_stand_by(struct keeper *keeper, sbx_error **err);
/* The last look, once the sandbox is gone. */
void protection_finish(struct keeper *keeper);
void protection_watch(const struct keeper *keeper, struct watch *watch);
void protection_step(struct keeper *keeper);

/* leftovers.c */
void leftovers_begin(const struct keeper *keeper, struct run *run, const struct event *exit);
void leftovers_watch(const struct run *run, struct watch *watch);
/* True once, when the command's exit is to be taken. */
bool leftovers_settled(const struct keeper *keeper, struct run *run);

/* findings.c */
/* Adds a note for each of the result's findings. */
void findings_explain(const struct plan *plan, struct arena *arena, struct result *result);
