/* From the keeper's result to the finished report. */
#include "caller/report/hints.h"
#include "caller/run/process.h"

#include <signal.h>

enum { EVIDENCE_SIZE = 4096 };

static void name_conditions(const sbx_pool *pool, sbx_report *report)
{
    report->tier = tier_table[pool->resolved.settings.tier]->name;
    report->enforcement = pool->resolved.placement.enforcement;
    if (tier_table[pool->resolved.settings.tier]->has_own_limits)
        report->enforcement = ENFORCE_VM;
}

/* Init dies with its keeper, and takes every command along. */
void ending_lose_keeper(sbx_process *process)
{
    cleanup_error sbx_error *error = NULL;
    sbx_report *report = &process->report;
    errno = EPIPE;
    if (!plan_is_session(&process->sandbox->plan))
        (void)sandbox_unreachable(process->sandbox, &error);
    if (error && error_code(error) != EPIPE) {
        report->result = (struct result){
            .outcome = SBX_SETUP_FAILED,
            .exit_code = SBX_STATUS_FAILED,
            .message = arena_copy(&report->arena, error_message(error)),
        };
    } else {
        report->result = (struct result){
            .outcome = SBX_SIGNALED,
            .exit_code = 128 + SIGKILL,
            .signal = SIGKILL,
            .message = "the sandbox's keeper died, and the command with it",
        };
    }
    report->result.sandbox_ended = true;
}

void ending_gather(sbx_process *process)
{
    sbx_report *report = &process->report;
    struct result *result = &report->result;
    cleanup_buf struct buf tail = {0};
    each (note, process->notes)
        strings_add(&report->arena, &result->notes, *note);
    if (process->shell_state >= 0 && !process->in_background)
        script_keep_state(process->sandbox, process->shell_state, &report->arena, result);
    fd_close(&process->shell_state);

    for (size_t i = 0; i < COUNT(process->captures); i++) {
        if (capture_was_cut(&process->captures[i]))
            result->limits_hit |= SBX_LIMIT_OUTPUT;
        capture_peek_tail(&process->captures[i], &tail, EVIDENCE_SIZE);
    }
    if (!result->error_tail && process->captures[0].limit)
        result->error_tail = arena_copy(&report->arena, buf_text(&tail));
    each (shortfall, process->sandbox->plan.degraded)
        strings_add(&report->arena, &result->degraded, *shortfall);
    if (result->violations_unlisted)
        strings_add(&report->arena, &result->degraded,
                    arena_printf(&report->arena,
                                 "violations: %llu more, of other kinds, are not listed",
                                 (unsigned long long)result->violations_unlisted));
    name_conditions(process->sandbox->pool, report);
}

/*
 * The caller may use a cow workspace's changes as soon as it has the report. And without a pidfd,
 * nothing could tell it later that the keeper is gone.
 */
static bool must_dismiss_first(const sbx_process *process)
{
    const struct sandbox *sandbox = process->sandbox;
    if (plan_is_session(&sandbox->plan))
        return false;
    return sandbox->uses_overlay || sandbox->plan.scratch || process->remains < 0;
}

/* The hints on a failure look at the host's files. */
bool ending_may_wait(const sbx_process *process)
{
    return must_dismiss_first(process) || records_wanted(&process->sandbox->pool->records) ||
           process->report.result.exit_code != 0;
}

void ending_report(void *argument)
{
    sbx_process *process = argument;
    struct sandbox *sandbox = process->sandbox;
    sbx_pool *pool = sandbox->pool;
    sbx_report *report = &process->report;
    struct evidence evidence = {.resolved = &pool->resolved,
                                .plan = &sandbox->plan,
                                .argv = &process->command.argv,
                                .workdir = process->command.workdir,
                                .timeout = process->timeout,
                                .is_script = process->is_script};
    if (must_dismiss_first(process))
        sandbox_dismiss(sandbox, &report->arena, &report->result);
    if (process->unrecorded)
        return;
    hints_add(&report->arena, &evidence, &report->result);
    records_write(&pool->records, &pool->resolved, &process->command, report);
}

void ending_record_failure(sbx_pool *pool, const struct audited *command, const sbx_error *error)
{
    sbx_report report = {.result = {.outcome = SBX_SETUP_FAILED,
                                    .exit_code = SBX_STATUS_FAILED,
                                    .message = error_message(error)}};
    name_conditions(pool, &report);
    records_write(&pool->records, &pool->resolved, command, &report);
    arena_free(&report.arena);
}
