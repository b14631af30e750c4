/* The ways of enforcing limits on one sandbox, behind one table of functions. */
#pragma once

#include "common/wire/messages.h"
#include "keeper/limits/cpu_accounts.h"

/* Totals since the sandbox began. */
struct usage {
    uint64_t cpu; /* In microseconds. */
    uint64_t peak_memory;
    uint64_t oom_kills;
    uint64_t pids_refusals; /* Forks that the process limit refused. */
};

/* A file of a group that stays open, because it is read for every command. */
struct open_counter {
    const char *file;
    int fd;
};

struct limiter {
    const struct plan *plan;
    const struct limiter_ops *ops;
    struct arena *arena;
    strings *degraded;
    pid_t init;

    char name[24];        /* The name of the sandbox's cgroups. */
    int groups[CG_COUNT]; /* The folder of each of those groups, or -1. */
    int init_group;       /* The group that init starts in, for CLONE_INTO_CGROUP, or -1. */
    VEC(int) joins;       /* Files that init writes "0" to, to enter the groups. */
    VEC(struct open_counter) counters;
    struct limits_inside inside;
    VEC(int) memory_folders; /* The sandbox's tmpfs mounts, in the plan's order. */
    uint64_t memory_reserve; /* Allowed above the memory limit, for now. */

    int alarm; /* Has `alarm_events` when memory runs out, or is -1. */
    short alarm_events;
    /* If init has been the only process since the last command ended, no search is needed. */
    bool init_alone;
    uint64_t cpu_so_far;   /* The total CPU time when that command ended. */
    bool wants_ticks;      /* The fallback has processes to watch. */
    bool paused_quota;     /* The CPU limit is lifted, so that killed processes can die. */
    uint64_t throttled_at; /* When the fallback last held processes stopped, or 0. */
    struct usage usage;
    struct cpu_accounts accounts; /* Kept by the fallback, and wherever `command_of` is set. */
    struct watchdog *watchdog;    /* Only the fallback has one. */
};

/* A function that a way has no use for is NULL. */
struct limiter_ops {
    int (*before_init)(struct limiter *limiter, sbx_error **err);
    /* Runs while init sets up. Fills `joins` and `inside`. */
    int (*configure)(struct limiter *limiter, sbx_error **err);
    /* Sets `alarm`. The keeper calls this late, because most commands end before it matters. */
    void (*arm)(struct limiter *limiter);
    /* Updates `usage`; the fallback also enforces here. */
    void (*sample)(struct limiter *limiter);
    /* Applies `paused_quota`. */
    void (*set_quota)(struct limiter *limiter);
    /* Moves the memory limit from `before` to `bytes`. */
    int (*set_memory)(struct limiter *limiter, uint64_t before, uint64_t bytes);
    /* The memory in use, without the cache of files on disk. */
    uint64_t (*memory_held)(struct limiter *limiter);
    void (*kill)(struct limiter *limiter);
    void (*destroy)(struct limiter *limiter);
};

extern const struct limiter_ops cgroup1_ops, cgroup2_ops, fallback_ops;

/* Calls one of the functions that take only the limiter, if the way has it. */
#define limiter_call(limiter, function)                                                            \
    do {                                                                                           \
        if ((limiter)->ops->function)                                                              \
            (limiter)->ops->function(limiter);                                                     \
    } while (0)

/* limiter.c */
void limiter_init(struct limiter *limiter, const struct plan *plan, struct arena *arena,
                  strings *degraded);
/* Updates `usage` and `accounts`. */
void limiter_sample(struct limiter *limiter);
/* Allows `bytes` above the limit. If the kernel refuses, `memory_reserve` stays as it was. */
void limiter_set_memory_reserve(struct limiter *limiter, uint64_t bytes);
/* The plan has higher limits than `before`. */
int limiter_raise(struct limiter *limiter, const struct limits *before);
/* Lifts the CPU limit, or puts it back. */
void limiter_pause_quota(struct limiter *limiter, bool paused);

/* limiter_queries.c */
/* Init and its descendants; empty if init is gone. */
process_list limiter_processes(const struct limiter *limiter, struct arena *arena);
/* What a tmpfs holds, with a low estimate for its inodes. */
uint64_t limiter_memory_in_folder(int folder);
/* The sum of that over `memory_folders`. */
uint64_t limiter_memory_in_folders(const struct limiter *limiter);
/* Whether more than `bytes` of the limit is taken by the files in those folders. */
bool limiter_files_exceed(struct limiter *limiter, uint64_t bytes);
/* The process limit with room for init, however small it is; 0 if there is none. */
uint64_t limiter_pids(const struct limiter *limiter);
/* The CPU limit as microseconds in each QUOTA_PERIOD; 0 if there is none now. */
uint64_t limiter_quota(const struct limiter *limiter);

enum { QUOTA_PERIOD = 100000 };
