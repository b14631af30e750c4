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

static enum presence look(const struct keeper *keeper, const struct run *run)
{
    cleanup_arena struct arena arena = {0};
    enum presence found = NONE_LEFT;
    process_list tree =
        process_tree(&arena, keeper->init.pid, keeper->plan.kernel.lacks_subreapers);
    each (process, tree) {
        if (process->pid == keeper->init.pid || !process_alive(process))
            continue;
        if (keeper->plan.keeper.keeps_leftovers && scope_of(process->pid) != run->id)
            continue;
        if (process_busy(process))
            return SOME_BUSY;
        found = ALL_IDLE;
    }
    return found;
}

void leftovers_begin(const struct keeper *keeper, struct run *run, const struct event *exit)
{
    uint64_t patience =
        keeper->plan.keeper.keeps_leftovers ? PATIENCE_IN_SESSION : PATIENCE_BEFORE_KILL;
    run->leftovers =
        (struct leftovers){.awaited = true,
                           .exit = *exit,
                           .give_up_at = smaller(exit->time + patience, run->deadline)};
    /* The command itself has ended in time. */
    run->deadline = NEVER;
}

void leftovers_watch(const struct run *run, struct watch *watch)
{
    if (run->leftovers.awaited && run->state < RUN_ENDING)
        watch_until(watch, run->leftovers.next_look);
}

bool leftovers_settled(const struct keeper *keeper, struct run *run)
{
    struct leftovers *leftovers = &run->leftovers;
    if (!leftovers->awaited || run->state >= RUN_ENDING || clock_now() < leftovers->next_look)
        return false;
    enum presence found = look(keeper, run);
    leftovers->idle_looks = found == ALL_IDLE ? leftovers->idle_looks + 1 : 0;
    leftovers->next_look = clock_now() + LOOK_INTERVAL;
    bool worth_waiting = found != NONE_LEFT && leftovers->idle_looks < IDLE_LOOKS_NEEDED;
    if (worth_waiting && clock_now() < leftovers->give_up_at)
        return false;
    /* After a failure, the note would only distract from its cause. */
    bool worth_saying = !keeper->plan.keeper.keeps_leftovers && leftovers->exit.status == 0;
    if (worth_saying && found == SOME_BUSY)
        run->result.findings.flags |= FOUND_LEFTOVERS_KILLED;
    if (worth_saying && found == ALL_IDLE)
        run->result.findings.flags |= FOUND_IDLE_LEFTOVERS;
    leftovers->awaited = false;
    return true;
}
