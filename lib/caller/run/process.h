/* A running command, as its caller holds it. */
#pragma once

#include "caller/report/report.h"
#include "caller/run/capture.h"
#include "caller/run/input.h"
#include "caller/run/sandbox_handle.h"
#include "caller/run/suspension.h"
#include "common/base/worker.h"

enum process_state {
    PROCESS_RUNNING,
    PROCESS_DRAINING,  /* The keeper has given the result; the pipes may still hold output. */
    PROCESS_REPORTING, /* The worker cleans up, adds the hints and writes the records. */
    PROCESS_ENDED
};

enum { OUTPUT_STANDARD, OUTPUT_ERRORS, OUTPUT_COUNT };

struct sbx_process {
    enum process_state state;
    struct sandbox *sandbox; /* NULL if it is attached to another program's sandbox. */
    struct arena arena;
    struct channel keeper; /* This command's own channel to the keeper. */
    int events;            /* The epoll descriptor that the caller polls. */
    int keeper_pidfd; /* After a fresh sandbox's result: readable once the keeper is gone too. */

    /* First it sends the rest of a long command to a busy keeper; later it makes the report. */
    struct worker worker;

    struct audited command;
    uint64_t timeout;
    uint64_t tag;         /* With --ask, what its questions carry. */
    bool is_main;         /* Of a named run, whose sandbox ends with it. */
    bool has_started;     /* The keeper says this only of such a one. */
    bool has_lost_keeper; /* Its channel ended without a result. */
    bool is_script;
    bool unrecorded;     /* A command of sbx's own, which gets no hints and no records. */
    bool in_background;  /* It runs beside other scripts, so its state must not replace theirs. */
    int new_shell_state; /* The file to which a session's script writes its state, or -1. */
    struct early_news news;

    struct suspension suspension;
    struct input input;
    int outputs[OUTPUT_COUNT]; /* The pipes to read, or -1. */
    struct capture captures[OUTPUT_COUNT];
    size_t drained[OUTPUT_COUNT]; /* Bytes that were read after the result. */

    struct arena violations_arena;
    violation_list violations; /* Not yet taken. */

    sbx_report report;
};

/* A process that is not started yet. It takes over a reference to `sandbox`, unless it fails. */
sbx_process *process_new(struct sandbox *sandbox);
/* Makes the caller's descriptor readable when `fd` is. A closed one (-1) is left out. */
int process_watch(const sbx_process *process, int fd);
/* Frees a process that has ended, or was never started. */
void process_release(sbx_process *process);
