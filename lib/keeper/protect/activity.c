/*
 * Tells whether the sandbox's processes have run since the last look. Linux does not say who wrote
 * a file, so this is how the person's changes are told from a command's.
 */
#include "common/base/proc.h"
#include "keeper/protect/protect_parts.h"

enum { RUNNING = 0 };

static uint64_t mix(uint64_t digest, uint64_t value)
{
    return (digest ^ value) * UINT64_C(0x100000001b3);
}

/* The time of a process that is on a CPU is counted only at the next tick, so it has no digest. */
static uint64_t measure(const struct protector *protector)
{
    cleanup_arena struct arena arena = {0};
    uint64_t digest = 1;
    process_list processes = limiter_processes(protector->limiter, &arena);
    if (!processes.count || arena.failed)
        return RUNNING;
    each (process, processes) {
        if (process_busy(process))
            return RUNNING;
        digest = mix(digest, (uint64_t)process->pid);
        digest = mix(digest, process_exact_cpu(process->pid));
    }
    return digest;
}

void activity_begin_look(struct protector *protector, bool measures)
{
    struct activity *activity = &protector->activity;
    *activity = (struct activity){.earlier = activity->latest, .latest = RUNNING};
    if (measures)
        activity->latest = measure(protector);
    activity->is_seen = activity->earlier == RUNNING || activity->earlier != activity->latest;
}

bool activity_is_seen(struct protector *protector)
{
    struct activity *activity = &protector->activity;
    if (!protector->had_processes)
        return false;
    if (!activity->is_seen)
        activity->is_seen = measure(protector) != activity->earlier;
    return activity->is_seen;
}

bool activity_includes_git(const struct protector *protector)
{
    cleanup_arena struct arena arena = {0};
    process_list processes = limiter_processes(protector->limiter, &arena);
    each (process, processes)
        if (equal(process->name, "git") && process_alive(process))
            return true;
    return false;
}
