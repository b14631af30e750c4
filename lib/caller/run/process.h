/* A running command, as its caller holds it. */
#pragma once

#include "caller/report/report.h"
#include "caller/run/capture.h"
#include "caller/run/input.h"
#include "caller/run/script.h"
#include "common/base/worker.h"

enum process_state {
    PROCESS_RUNNING,
    PROCESS_DRAINING,  /* The keeper has given the result; the pipes may still hold output. */
    PROCESS_REPORTING, /* The worker cleans up, adds the hints and writes the records. */
    PROCESS_ENDED
};

struct sbx_process {
    enum process_state state;
    struct sandbox *sandbox;
    struct arena arena;
    struct channel keeper;
    int events;  /* The epoll descriptor that the caller polls. */
    int remains; /* After the end, readable once the sandbox is gone too. */

    /* First it sends the rest of a long command to a busy keeper; later it makes the report. */
    struct worker worker;

    struct audited command;
    uint64_t timeout;
    bool is_script;
    bool unrecorded;
    bool in_background; /* It runs beside other scripts, so its state must not replace theirs. */
    int shell_state;
    strings notes; /* For the report, from before the start. */

    struct input input;
    int outputs[2];
    struct capture captures[2];
    size_t drained[2]; /* Bytes that were read after the result. */

    struct arena violations_arena;
    violation_list violations; /* Not yet taken. */

    sbx_report report;
};

/* start.c. It takes a reference to `sandbox`. With NULL, *err says why there is none. */
sbx_process *process_start(sbx_pool *pool, struct sandbox *sandbox, const sbx_command *command,
                           sbx_error **err);
/* Starts a command of sbx's own in a session. It does nothing, and no record names it. */
sbx_process *process_start_idle(struct sandbox *sandbox, sbx_error **err);
/* launch.c: sends the command to the keeper. */
int process_launch(sbx_process *process, const sbx_command *command, sbx_error **err);

/* process.c */
/* Makes the caller's descriptor readable when `fd` is. A closed one (-1) is left out. */
int process_watch(const sbx_process *process, int fd);
void process_release(sbx_process *process);

/* ending.c, in the order of their calls. */
/* The result of a command whose keeper gave none. */
void ending_lose_keeper(sbx_process *process);
/* Adds what the caller's side knows to the result. It never waits. */
void ending_gather(sbx_process *process);
/* Whether ending_report may wait for the keeper, a disk or a pipe. */
bool ending_may_wait(const sbx_process *process);
/* Completes the report of an sbx_process. It leaves the captures and the violations alone. */
void ending_report(void *process);
/* Records a command that could not be started. */
void ending_record_failure(sbx_pool *pool, const struct audited *command, const sbx_error *error);
