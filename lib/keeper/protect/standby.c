/*
 * What the protector does while no command runs, so that the next one need not wait for it.
 *
 * A spare lays its guards ahead of time. It opens no journal, since it has no process, and leaves
 * anything that needs a verdict to the look before its command. A mount follows a file that the
 * host renames, so the spare is of use only while each guarded file is where it was.
 */
#include "common/base/clock.h"
#include "keeper/protect/protect_parts.h"

#include <sys/file.h>

/* Witnesses of the new stand-ins are reliable once the clock of file times has ticked. */
#define FILE_CLOCK_TICK (5 * MILLISECOND)
#define SLOWEST_RETRY (80 * MILLISECOND)

/*
 * With paths to hide, the guards are laid twice. Only a search that mounts nothing leaves a lookup
 * record, and with that record the command need not search for them again.
 */
static bool needs_laying(const struct protector *protector)
{
    unsigned wanted = protector->plan->hidden.count ? 2 : 1;
    return protector->standby.layings < wanted;
}

/* A spare must not wait for another sbx, which may be stopped. */
static bool try_to_lock(struct protector *protector)
{
    each (project, protector->projects) {
        int folder = (*project)->store.folder;
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) < 0) {
            projects_unlock(protector);
            return false;
        }
    }
    return true;
}

/* Settling any of these would write to the host, or have something to tell. */
static bool has_unfinished_work(struct protector *protector)
{
    each (project, protector->projects) {
        if ((*project)->store.changes.count || (*project)->store.marks.count)
            return true;
        journal_read_peers(*project);
        each (peer, (*project)->peers)
            if (peer->is_dead)
                return true;
    }
    return false;
}

enum early_look { EARLY_LOOK_FAILED = -1, EARLY_LOOK_DONE, EARLY_LOOK_LATER, EARLY_LOOK_NEVER };

static enum early_look look_with_locks(struct protector *protector, sbx_error **err)
{
    enum early_look outcome = EARLY_LOOK_DONE;
    if (has_unfinished_work(protector))
        return EARLY_LOOK_NEVER;
    activity_begin_look(protector, false);
    if (look(protector, err) < 0)
        return EARLY_LOOK_FAILED;
    each_watched (file, protector) {
        if (file->waiting_since)
            outcome = EARLY_LOOK_LATER;
        file->waiting_since = 0;
    }
    /* As before a command, which then need not read the refs. */
    each (project, protector->projects)
        if (!(*project)->peers.count)
            tips_record(protector, *project, true);
    return outcome;
}

static enum early_look look_early(struct protector *protector, sbx_error **err)
{
    if (projects_open(protector, err) < 0)
        return EARLY_LOOK_FAILED;
    if (!try_to_lock(protector))
        return EARLY_LOOK_LATER;
    if (projects_lock(protector, err) < 0)
        return EARLY_LOOK_FAILED;
    enum early_look outcome = look_with_locks(protector, err);
    projects_unlock(protector);
    return outcome;
}

static int lay_guards(struct protector *protector, sbx_error **err)
{
    struct standby *standby = &protector->standby;
    if (guarding_before_command(protector, &protector->plan->hidden, err) < 0)
        return -1;
    standby->layings++;
    each (path, protector->masked_sources)
        witnesses_look(&protector->arena, &standby->masked, AT_FDCWD,
                       arena_copy(&protector->arena, *path));
    if (protector->arena.failed)
        return fail_memory(err);
    return sticky_error_check("guard the protected files", err);
}

static bool all_are_reliable(const struct protector *protector)
{
    each_watched (file, protector)
        if (!file->witnesses.are_reliable)
            return false;
    return protector->view.witnesses.are_reliable;
}

/* Each wait is twice the last, and after the slowest the rest is left to the command. */
static void try_again_later(struct standby *standby)
{
    standby->wait = larger(2 * standby->wait, FILE_CLOCK_TICK);
    if (standby->wait <= SLOWEST_RETRY)
        standby->next = clock_now() + standby->wait;
}

int protector_stand_by(struct protector *protector, sbx_error **err)
{
    struct standby *standby = &protector->standby;
    standby->next = NEVER;
    if (!standby->awaits_first_command) {
        witness_watch_extend(protector);
        return 0;
    }
    enum early_look outcome = look_early(protector, err);
    if (outcome == EARLY_LOOK_FAILED)
        return -1;
    if (outcome == EARLY_LOOK_NEVER)
        return 0;
    if (outcome == EARLY_LOOK_DONE && needs_laying(protector) && lay_guards(protector, err) < 0)
        return -1;
    if (needs_laying(protector) || !all_are_reliable(protector))
        try_again_later(standby);
    else
        witness_watch_extend(protector);
    return 0;
}

void protector_await_first_command(struct protector *protector)
{
    protector->standby = (struct standby){.awaits_first_command = true, .next = clock_now()};
}

void protector_await_next_command(struct protector *protector)
{
    /* By then the last command's result has reached whoever waits for it. */
    if (witness_watch_is_worthwhile(protector))
        protector->standby.next = clock_now() + FILE_CLOCK_TICK;
}

void protector_end_standby(struct protector *protector)
{
    protector->standby = (struct standby){.next = NEVER};
}

static bool is_in_place(const struct watched *file, bool is_watch_silent)
{
    struct stat status;
    if (is_watch_silent && witnesses_hold_if_unwatched(&file->witnesses))
        return true;
    if (lstat(file->path, &status) < 0)
        return false;
    return watched_is_same_file(file, &status);
}

bool protector_guards_are_in_place(const struct protector *protector)
{
    if (protector->has_lost_guard)
        return false;
    bool is_watch_silent = witness_watch_is_silent(protector);
    each_watched (file, protector)
        if (file->guard != GUARD_NONE && !is_in_place(file, is_watch_silent))
            return false;
    each (mask, protector->standby.masked.list)
        if (!mask->mode || !witness_holds(mask))
            return false;
    return true;
}
