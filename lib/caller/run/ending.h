/* The steps from the keeper's result to the finished report, in the order of their calls. */
#pragma once

#include "caller/run/process.h"

/* Makes the result of a command whose keeper gave none. */
void ending_lose_keeper(sbx_process *process);
/* For an attached command, the live sandbox says how it confines that, or why it did not start. */
bool ending_take_tier(sbx_process *process, const struct message *message);
void ending_take_failure(sbx_process *process, const struct message *message);
/* In place of the next three. The live sandbox has done the rest. */
void ending_gather_attached(sbx_process *process);
/* Adds what the caller's side knows to the result. It never waits. */
void ending_gather(sbx_process *process);
/* Whether ending_report may wait for the keeper, a disk or a pipe. */
bool ending_may_wait(const sbx_process *process);
/* Completes the report of an sbx_process. A worker may do this: it leaves the captures alone. */
void ending_report(void *process);

/* In place of those steps, records a command that could not be started. */
void ending_record_failure(sbx_pool *pool, const struct audited *command, const sbx_error *error);
