/* Turns the keeper's result into the finished report. */
#include "caller/run/ending.h"

#include "caller/report/hints.h"
#include "caller/run/shell_state.h"
#include "common/live/live_protocol.h"

#include <signal.h>

/* Hints are drawn from so many of the last bytes of output. */
enum { EVIDENCE_SIZE = 4096 };

static void name_tier_and_enforcement(const sbx_pool *pool, sbx_report *report)
{
    const struct tier *tier = resolved_tier(&pool->resolved);
    report->tier = tier;
    report->enforcement = pool->resolved.placement.enforcement;
    if (tier->has_own_limits)
        report->enforcement = ENFORCE_VM;
}

/* Init dies with its keeper, and takes every command along. */
void ending_lose_keeper(sbx_process *process)
{
    cleanup_error sbx_error *error = NULL;
    sbx_report *report = &process->report;
    process->has_lost_keeper = true;
    /* The keeper of a fresh sandbox may have said, on the sandbox's channel, why it failed. */
    errno = EPIPE;
    if (process->sandbox && !plan_is_session(&process->sandbox->plan))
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

static void gather_output(sbx_process *process)
{
    sbx_report *report = &process->report;
    cleanup_buf struct buf tail = {0};
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        if (capture_was_cut(&process->captures[i]))
            report->result.limits_hit |= SBX_LIMIT_OUTPUT;
        capture_peek_tail(&process->captures[i], &tail, EVIDENCE_SIZE);
    }
    if (!report->result.error_tail && process->captures[OUTPUT_STANDARD].limit)
        report->result.error_tail = arena_copy(&report->arena, buf_text(&tail));
}

bool ending_take_tier(sbx_process *process, const struct message *message)
{
    struct live_confinement told;
    if (message_value(message, &told, sizeof told) < 0 || told.enforcement > ENFORCE_VM)
        return true;
    process->report.enforcement = (enum enforcement)told.enforcement;
    for (uint32_t row = 0; tier_table[row]; row++)
        if (row == told.tier)
            process->report.tier = tier_table[row];
    return true;
}

void ending_take_failure(sbx_process *process, const struct message *message)
{
    cleanup_error sbx_error *error = NULL;
    sbx_report *report = &process->report;
    (void)failure_from(message, &error);
    report->result = (struct result){.outcome = SBX_SETUP_FAILED,
                                     .exit_code = SBX_STATUS_FAILED,
                                     .message = arena_copy(&report->arena, error_message(error))};
}

void ending_gather_attached(sbx_process *process)
{
    gather_output(process);
    if (!process->report.tier)
        process->report.tier = tier_table[0];
}

static void gather_shortfalls(const struct plan *plan, struct arena *arena, struct result *result)
{
    each (shortfall, plan->degraded)
        strings_add(arena, &result->degraded, *shortfall);
    if (result->violations_unlisted)
        strings_add(arena, &result->degraded,
                    arena_printf(arena, "violations: %llu more, of other kinds, are not listed",
                                 (unsigned long long)result->violations_unlisted));
}

void ending_gather(sbx_process *process)
{
    struct sandbox *sandbox = process->sandbox;
    sbx_report *report = &process->report;
    each (note, process->news.notes)
        strings_add(&report->arena, &report->result.notes, *note);
    if (process->news.flaw)
        result_fail(&report->arena, &report->result, process->news.flaw);
    if (process->new_shell_state >= 0 && !process->in_background)
        shell_state_keep(sandbox, process->new_shell_state, &report->arena, &report->result);
    fd_close(&process->new_shell_state);
    gather_output(process);
    gather_shortfalls(&sandbox->plan, &report->arena, &report->result);
    name_tier_and_enforcement(sandbox->pool, report);
}

/* Whether the sandbox must be gone before the caller gets the report. */
static bool must_dismiss_first(const sbx_process *process)
{
    const struct sandbox *sandbox = process->sandbox;
    if (process->is_main)
        return true;
    if (plan_is_session(&sandbox->plan))
        return false;
    /* A dying keeper's channel ends first: its locks are still held, and init is still alive. */
    if (process->has_lost_keeper)
        return true;
    /* Without a pidfd, nothing could tell the caller later that the keeper is gone. */
    if (process->keeper_pidfd < 0)
        return true;
    /* The caller must not be left with the scratch folder. */
    if (sandbox->plan.scratch)
        return true;
    if (!sandbox->uses_overlay)
        return false;
    /* It may use the changes at once. A mount that is held stays anyway. */
    bool has_no_processes = process->report.result.findings.flags & FOUND_NO_PROCESSES;
    return !(sandbox->pool->hold.is_active && has_no_processes);
}

bool ending_may_wait(const sbx_process *process)
{
    /* The hints on a failure look at the host's files. */
    if (process->report.result.exit_code != 0 || process->sandbox->plan.keeper.learns)
        return true;
    if (process->sandbox->uses_overlay)
        return true;
    return must_dismiss_first(process) || records_wanted(&process->sandbox->pool->records);
}

void ending_report(void *argument)
{
    sbx_process *process = argument;
    struct sandbox *sandbox = process->sandbox;
    sbx_pool *pool = sandbox->pool;
    sbx_report *report = &process->report;
    struct plan plan = sandbox->plan;
    if (plan.takes_limits)
        plan.limits = limits_raised(plan.limits, pool_newest(pool)->settings.limits,
                                    plan.placement.enforcement);
    struct evidence evidence = {.resolved = sandbox->resolved,
                                .plan = &plan,
                                .argv = &process->command.argv,
                                .workdir = process->command.workdir,
                                .timeout = process->timeout,
                                .is_script = process->is_script};
    if (pool->links && !process->is_main) {
        evidence.live_name = pool->links->name;
        evidence.is_served = pool->links->is_server;
    }
    /* After this, no other thread sends the sandbox a command. */
    if (process->is_main)
        sandbox_hang_up(sandbox);
    struct step_report step = {&process->command.argv, &report->arena, &report->result};
    if (process->unrecorded)
        step.argv = NULL;
    if (must_dismiss_first(process))
        sandbox_dismiss(sandbox, &step);
    else if (sandbox->uses_overlay && plan_is_session(&plan))
        overlay_end_command(&pool->overlay, &sandbox->overlay_user, &step);
    else if (sandbox->uses_overlay)
        overlay_leave(&pool->overlay, &sandbox->overlay_user, &pool->resolved, &step);
    if (process->unrecorded)
        return;
    hints_add(&report->arena, &evidence, &report->result);
    pthread_mutex_lock(&pool->records.lock);
    learning_write(&pool->learning, &report->arena, &evidence, &report->result);
    pthread_mutex_unlock(&pool->records.lock);
    records_write(&pool->records, &pool->resolved, &process->command, report);
}

void ending_record_failure(sbx_pool *pool, const struct audited *command, const sbx_error *error)
{
    sbx_report report = {.result = {.outcome = SBX_SETUP_FAILED,
                                    .exit_code = SBX_STATUS_FAILED,
                                    .message = error_message(error)}};
    name_tier_and_enforcement(pool, &report);
    records_write(&pool->records, &pool->resolved, command, &report);
    arena_free(&report.arena);
}
