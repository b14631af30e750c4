/* A running command, as its caller holds it. */
#pragma once

#include "report/report.h"
#include "supervise/capture.h"
#include "supervise/script.h"

struct sbx_process {
    struct sandbox *sandbox;
    struct arena arena;
    struct channel keeper;
    int events; /* The epoll descriptor that the caller polls. */

    int remains; /* After the end, readable once the sandbox is gone too. */
    struct audited command;
    const char *workdir;
    uint64_t timeout;
    bool is_script;
    bool in_background; /* It runs beside other scripts, so its state must not replace theirs. */
    int shell_state;

    int input, input_reader; /* Holding the reader means that writing never raises SIGPIPE. */
    struct buf pending_input;
    bool more_input;

    int outputs[2];
    struct capture captures[2];

    struct arena violations_arena;
    violation_list violations; /* Not yet taken. */

    bool ended;
    sbx_report report;
};

/* Takes a reference to `sandbox`. With NULL, *err says why there is none, and that is recorded. */
sbx_process *process_start(sbx_pool *pool, struct sandbox *sandbox, const sbx_command *command,
                           sbx_error **err);
/* launch.c: sends the command to the keeper. */
int process_launch(sbx_process *process, const sbx_command *command, sbx_error **err);
/* sandbox.c: the error for a keeper that no longer listens. Returns -1. */
int sandbox_unreachable(struct sandbox *sandbox, sbx_error **err);
