/* The end of a command that a guest kernel ran. The bridge has checked what the guest said. */
#include "keeper/keeper.h"

void guest_violation(struct keeper *keeper, const struct message *message)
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

void guest_run_ended(struct keeper *keeper, struct run *run, const struct message *message)
{
    struct result told = {0}, *result = &run->result;
    bool guest_decides = run->state < RUN_ENDING;
    if (run->state > RUN_ENDING ||
        codec_decode(result_codec, &told, message->body.data + sizeof(struct event),
                     message->body.length - sizeof(struct event), &run->arena) < 0)
        return;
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
    result->full_folders = told.full_folders;
    result->degraded = told.degraded;
    result->sandbox_ended = told.sandbox_ended;
    merge_violations(run, &told);
}

/* Its output and its changes have arrived. */
static void take_cleared(struct keeper *keeper, struct run *run, const struct event *event,
                         const char *note)
{
    (void)event;
    if (run->state != RUN_ENDING)
        return;
    if (*note)
        strings_add(&run->arena, &run->result.notes, note);
    if (keeper->plan.lasting && !run->result.sandbox_ended) {
        run_cleared(keeper, run);
        return;
    }
    run->deadline = NEVER;
    sandbox_end(keeper, SBX_CANCELLED, NULL);
}

/* A guest is asked to end a command, because it holds output and changes that must come back. */
struct run_rules guest_run_rules(const struct plan *plan)
{
    return (struct run_rules){
        .asks = true,
        .delegates = true,
        .grace = 5 * SECOND,
        .starting = 600 * SECOND,
        .clearing = plan->monitor.mirrored.count ? 120 * SECOND : 5 * SECOND,
        .cut_short =
            "the guest was ended before it had finished, so output or changes may be missing",
        .cleared = take_cleared};
}
