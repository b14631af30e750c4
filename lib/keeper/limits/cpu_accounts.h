/*
 * CPU time from samples of a process tree: in all, and for each command of a session.
 *
 * The kernel adds a child's time to its parent only when the parent waits for it. So the processes
 * are remembered from one sample to the next, and what was seen of them stays counted.
 */
#pragma once

#include "common/base/proc.h"

struct cpu_account {
    uint32_t command;
    uint64_t seen;     /* Used by its processes themselves, as far as samples showed. */
    uint64_t reaped;   /* Used by the children that they waited for. */
    uint64_t repeated; /* The part of `reaped` that is in the account already. */
    uint64_t total;    /* Never falls. */
    bool has_processes;
    bool killed; /* By cpu_accounts_kill. */
};

struct sampled_process {
    struct process_facts facts;
    uint32_t command;
};

struct cpu_accounts {
    /* The command that a process belongs to, or 0. If this is NULL, only `all` is kept. */
    uint32_t (*command_of)(pid_t pid);
    struct arena arena;
    VEC(struct sampled_process) processes; /* In order of pid, without the root. */
    VEC(struct cpu_account) commands;      /* In order of command. */
    struct cpu_account all;
    uint64_t root_cpu;    /* Used by the root, and by the children that it waited for. */
    uint64_t charged;     /* The sum of what has ever been added to `commands`. */
    uint64_t unreaped_at; /* When a child was last found to have ended with nobody waiting. */
};

/* `tree` begins with its root. A command's account is dropped one update after its last process. */
void cpu_accounts_update(struct cpu_accounts *accounts, const process_list *tree);
/* NULL if no process of the command has been seen. */
struct cpu_account *cpu_accounts_find(const struct cpu_accounts *accounts, uint32_t command);
/* Kills the sampled processes of one command. */
void cpu_accounts_kill(const struct cpu_accounts *accounts, struct cpu_account *account);
