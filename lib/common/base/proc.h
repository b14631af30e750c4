/* Processes: pidfds, and what /proc says about a tree of them. */
#pragma once

#include "common/base/arena.h"

#include <signal.h>
#include <sys/syscall.h>

/* glibc's clone by its other name: ThreadSanitizer takes "clone" for a fork, and aborts. */
int process_clone(int (*function)(void *), void *stack, int flags, void *argument,
                  ...) __asm__("__clone");

static inline int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static inline int process_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

/* Waits for a child's end. It also works when SIGCHLD is ignored or somebody else reaps. */
void process_reap(int pidfd);
/* A new child often queues behind its parent. This moves it to another CPU, and does not pin it. */
void process_send_away(pid_t child);
/* Gives every signal its default action and unblocks it. Async-signal-safe. */
void signals_reset(void);

struct process_facts {
    pid_t pid;
    pid_t parent;
    /* The first thread, or another if that has ended. /proc shows memory only for a live one. */
    pid_t live_thread;
    char name[16]; /* Its program's, unless it has chosen another. */
    char state;
    bool ignores_children; /* SIGCHLD is ignored, so `reaped_cpu` does not grow. */
    uint64_t threads;
    uint64_t started;             /* In clock ticks since boot: tells a reused pid apart. */
    uint64_t own_cpu, reaped_cpu; /* Microseconds, in whole clock ticks. */
    uint64_t resident;            /* Bytes, shared pages counted in full. */
};

typedef VEC(struct process_facts) process_list;

int process_read(pid_t pid, struct process_facts *facts);
/* `own_cpu` to the microsecond, or 0. */
uint64_t process_exact_cpu(pid_t pid);
/* Every process that /proc shows. */
process_list process_all(struct arena *arena);
/*
 * `root` and its descendants, each parent before its children. `with_orphans` adds the orphans that
 * went to process 1, for a kernel that has no subreapers and runs nothing else.
 */
process_list process_tree(struct arena *arena, pid_t root, bool with_orphans);
/* Signals a listed process, unless its pid has been reused since. */
int process_signal_listed(const struct process_facts *facts, int signal);
/* Whether a listed process can still run. A zombie can, if only its first thread has ended. */
bool process_alive(const struct process_facts *facts);
/* Whether any of its threads runs, or waits for a CPU or a disk. */
bool process_busy(const struct process_facts *facts);
/* Waits for a child, also after a failed call: a zombie would count against the limit on processes.
 */
void child_reap(pid_t child);
