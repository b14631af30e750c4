/*
 * Gives the processes that a command leaves behind a moment to finish.
 *
 * A shell does not wait for `>(gzip > file)`. Outside, that process ends just after the shell. Here
 * it would be killed with the sandbox, or in a session its output would come after the result.
 */
#include "init/scope.h"
#include "keeper/keeper.h"

#define LOOK_INTERVAL MILLISECOND
#define PATIENCE_BEFORE_KILL SECOND
/* In a session they live on, so only their last output is at stake. */
#define PATIENCE_IN_SESSION (50 * MILLISECOND)
/* One look can miss the work, while it passes from one process to the next. */
enum { IDLE_LOOKS_NEEDED = 3 };

enum presence { NONE_LEFT, ALL_IDLE, SOME_BUSY };

static bool leftovers_live_on(const struct keeper *keeper, const struct run *run)
{
    return keeper->plan.keeper.keeps_leftovers && !run_is_main(keeper, run);
}

static bool is_leftover(const struct keeper *keeper, const struct run *run,
                        const struct process_facts *process)
{
    if (process->pid == keeper->init.pid || !process_alive(process))
        return false;
    /* Where processes outlive their command, some may belong to another. */
    if (keeper->plan.keeper.keeps_leftovers)
        return scope_of(process->pid) == run->id;
    return true;
}

static enum presence look(const struct keeper *keeper, const struct run *run)
{
    cleanup_arena struct arena arena = {0};
    enum presence found = NONE_LEFT;
    process_list tree =
        process_tree(&arena, keeper->init.pid, keeper->plan.kernel.lacks_subreapers);
    each (process, tree) {
        if (!is_leftover(keeper, run, process))
            continue;
        if (process_busy(process))
            return SOME_BUSY;
        found = ALL_IDLE;
    }
    return found;
}

void leftovers_begin(const struct keeper *keeper, struct run *run, const struct event *exit)
{
    uint64_t patience = PATIENCE_BEFORE_KILL;
    if (leftovers_live_on(keeper, run))
        patience = PATIENCE_IN_SESSION;
    run->leftovers =
        (struct leftovers){.awaited = true,
                           .exit = *exit,
                           .give_up_at = smaller(exit->time + patience, run->deadline)};
    /* The command itself has ended in time. */
    run->deadline = NEVER;
}

static bool is_waiting(const struct run *run)
{
    return run->leftovers.awaited && run->state < RUN_ENDING;
}

void leftovers_watch(const struct run *run, struct watch *watch)
{
    if (is_waiting(run))
        watch_until(watch, run->leftovers.next_look);
}

static bool is_worth_waiting(const struct leftovers *leftovers, enum presence found)
{
    if (found == NONE_LEFT)
        return false;
    if (leftovers->idle_looks >= IDLE_LOOKS_NEEDED)
        return false;
    return clock_now() < leftovers->give_up_at;
}

/* Records that the end of the sandbox kills what is still there. */
static void record_finding(const struct keeper *keeper, struct run *run, enum presence found)
{
    if (leftovers_live_on(keeper, run))
        return;
    /* After a failure, the note would only distract from its cause. */
    if (run->leftovers.exit.status != 0)
        return;
    if (found == SOME_BUSY)
        run->result.findings.flags |= FOUND_LEFTOVERS_KILLED;
    if (found == ALL_IDLE)
        run->result.findings.flags |= FOUND_IDLE_LEFTOVERS;
}

bool leftovers_settled(const struct keeper *keeper, struct run *run)
{
    struct leftovers *leftovers = &run->leftovers;
    if (!is_waiting(run))
        return false;
    if (clock_now() < leftovers->next_look)
        return false;
    enum presence found = look(keeper, run);
    if (found == ALL_IDLE)
        leftovers->idle_looks++;
    else
        leftovers->idle_looks = 0;
    leftovers->next_look = clock_now() + LOOK_INTERVAL;
    if (is_worth_waiting(leftovers, found))
        return false;
    record_finding(keeper, run, found);
    leftovers->awaited = false;
    return true;
}
