/* The end of a command that a guest kernel ran. The bridge has checked what the guest said. */
#include "tiers/guest/guest_runs.h"

#include "common/base/quote.h"
#include "keeper/keeper.h"
#include "tiers/guest/bridge.h"
#include "tiers/guest/network/guest_dials.h"

#define CUT_SHORT "the guest was ended before it had finished, so output or changes may be missing"

static void guest_violation(struct keeper *keeper, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation = {0};
    if (message_decode(message, violation_codec, &violation, &arena) == 0)
        violation_record(keeper, run_find(keeper, 0), &violation);
}

/* What was passed on as it happened is in the guest's own list too. */
static void merge_violations(struct run *run, const struct result *told)
{
    violation_list *known = &run->result.violations;
    each (violation, told->violations) {
        struct violation *listed = violations_add(&run->arena, known, violation);
        if (listed)
            listed->count = violation->count;
    }
    run->result.violations_unlisted += told->violations_unlisted;
}

/* A guest has no say in which names a hint prints. */
static void take_full_folders(const struct plan *plan, struct run *run, const strings *told)
{
    each (mount, plan->mounts)
        if (strings_have(told, mount->target))
            strings_add(&run->arena, &run->result.full_folders, mount->target);
}

static const char *staging_note(struct keeper *keeper, struct run *run)
{
    const char *folder = guest_staging_folder(&keeper->plan);
    if (!folder)
        return NULL;
    return arena_printf(&run->arena,
                        "if a volume that is a single file was being written, its new content is "
                        "in %s",
                        quote_word(&run->arena, folder));
}

static void remove_note(struct result *result, const char *text)
{
    size_t kept = 0;
    each (note, result->notes)
        if (!equal(*note, text))
            result->notes.items[kept++] = *note;
    result->notes.count = kept;
}

/* The run counts as failed until its output and changes have arrived, whatever ends the sandbox. */
static void presume_loss(struct keeper *keeper, struct run *run)
{
    result_fail(&run->arena, &run->result, CUT_SHORT);
    const char *note = staging_note(keeper, run);
    if (note)
        strings_add_once(&run->arena, &run->result.notes, note);
}

static void withdraw_loss(struct keeper *keeper, struct run *run, int status)
{
    struct result *result = &run->result;
    remove_note(result, CUT_SHORT);
    remove_note(result, staging_note(keeper, run));
    if (result->outcome == SBX_EXITED || result->outcome == SBX_SIGNALED)
        result->exit_code = status;
}

static void guest_run_ended(struct keeper *keeper, struct run *run, const struct message *message)
{
    struct result *result = &run->result;
    struct result told = {0};
    if (run->state > RUN_ENDING)
        return;
    const char *encoded = message->body.data + sizeof(struct event);
    size_t size = message->body.length - sizeof(struct event);
    if (codec_decode(result_codec, &told, encoded, size, &run->arena) < 0)
        return;
    /* If the keeper has ended the command already, its reason stands. */
    bool guest_decides = run->state < RUN_ENDING;
    run_conclude(keeper, run, told.outcome, told.message);
    if (guest_decides) {
        result->exit_code = told.exit_code;
        result->signal = told.signal;
        result->wall = told.wall;
        /* Its output may be waiting for a slow reader. */
        if (!run->timeout)
            run->deadline = NEVER;
    }
    result->cpu = told.cpu;
    result->peak_memory = told.peak_memory;
    result->limits_hit |= told.limits_hit;
    take_full_folders(&keeper->plan, run, &told.full_folders);
    result->findings = told.findings;
    /* The guest's keeper does not know which ports of localhost lead to the host. */
    if (rules_allow_localhost(&keeper->plan.allowed, told.findings.local_port))
        result->findings.local_port = 0;
    result->degraded = told.degraded;
    result->sandbox_ended = told.sandbox_ended;
    merge_violations(run, &told);
    presume_loss(keeper, run);
}

/* Its output and its changes have arrived. */
static void take_cleared(struct keeper *keeper, struct run *run, const struct event *event,
                         const char *notes)
{
    if (run->state != RUN_ENDING)
        return;
    withdraw_loss(keeper, run, event->status);
    strings lines = strings_split(&run->arena, notes, '\n');
    each (line, lines) {
        if (**line == NOTE_LOSS)
            result_fail(&run->arena, &run->result, *line + 1);
        else if (**line == NOTE_PLAIN)
            strings_add(&run->arena, &run->result.notes, *line + 1);
    }
    bool ends_sandbox = run->result.sandbox_ended || keeper->ends_when_cleared;
    if (sandbox_outlives_commands(keeper) && !ends_sandbox) {
        run_cleared(keeper, run);
        return;
    }
    run->deadline = NEVER;
    sandbox_end(keeper, SBX_CANCELLED, NULL);
}

/* A guest is asked to end a command, because it holds output and changes that must come back. */
void guest_choose_run_rules(const struct plan *plan, struct run_rules *rules)
{
    *rules = (struct run_rules){.asks = true,
                                .delegates = true,
                                .grace = 5 * SECOND,
                                .starting = 600 * SECOND,
                                .clearing = 5 * SECOND,
                                .cut_short = CUT_SHORT,
                                .cleared = take_cleared,
                                .ended = guest_run_ended,
                                .violation = guest_violation,
                                .dial = guest_dial,
                                .network_hooks = &guest_network_hooks};
    /* Changed files are copied back in that time too. */
    if (plan->monitor.mirrored.count)
        rules->clearing = 120 * SECOND;
}
