/* Starts commands in a sandbox that exists already. */
#pragma once

#include "caller/run/sandbox_handle.h"

/* Takes from `command` what a process keeps: how its input is given, and its output captured. */
int start_take_settings(sbx_process *process, const sbx_command *command, sbx_error **err);
/* Writes *err to the records of `pool`, which may be NULL. */
void start_record_failure(sbx_pool *pool, const sbx_command *command, sbx_error **err);
/* Starts a command in a session's sandbox. A failure is written to the pool's records too. */
sbx_process *start_in_session(struct sandbox *sandbox, const sbx_command *command, sbx_error **err);
/* Starts a command of sbx's own in a session. It does nothing, and no record names it. */
sbx_process *start_empty_command(struct sandbox *sandbox, sbx_error **err);
