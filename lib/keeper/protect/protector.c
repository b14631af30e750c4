/* When the protector looks, and what it does as the sandbox gains processes and loses them. */
#include "common/base/clock.h"
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

#define LOOK_INTERVAL (100 * MILLISECOND)
#define SLOWEST_INTERVAL SECOND
/* After a look that has put a change off. */
#define SHORT_INTERVAL (25 * MILLISECOND)
/* Looking takes at most one part in so many of a CPU. */
enum { COST_FACTOR = 20 };
/* A peer that does not look for this long is stopped, or stuck. */
#define PATIENCE_WITH_PEERS (3 * SECOND)

void protector_init(struct protector *protector, const struct plan *plan,
                    const struct limiter *limiter, const int *namespaces)
{
    *protector = (struct protector){.plan = plan,
                                    .limiter = limiter,
                                    .namespaces = namespaces,
                                    .stand_ins = -1,
                                    .watch.events = -1,
                                    .mask_search.root = -1,
                                    .standby.next = NEVER,
                                    .next_look = NEVER};
}

static bool waits_for_peer(const struct protector *protector)
{
    each_watched (file, protector)
        if (file->waiting_since)
            return true;
    return false;
}

/* A command must not start on a file that nobody has checked. On success it keeps the locks. */
static int lock_and_look_until_sure(struct protector *protector, sbx_error **err)
{
    uint64_t deadline = clock_now() + PATIENCE_WITH_PEERS;
    for (;;) {
        if (projects_lock(protector, err) < 0)
            return -1;
        activity_begin_look(protector, protector->has_processes);
        protector->is_tired_of_peers = clock_now() > deadline;
        int result = look(protector, err);
        protector->is_tired_of_peers = false;
        if (result == 0 && !waits_for_peer(protector))
            return 0;
        projects_unlock(protector);
        if (result < 0)
            return -1;
        clock_sleep(10 * MILLISECOND);
    }
}

/* What refs have come to name while no sandbox had a process is the person's. */
static void open_journal(struct protector *protector, struct project *project)
{
    if (project->journal >= 0)
        return;
    if (!journal_has_live_peer(project))
        tips_record(protector, project, !project->peers.count);
    journal_remove_dead(project);
    if (journal_open(project) < 0)
        news_note(protector,
                  "sbx has nowhere to keep notes, so if it is killed, check the protected files in "
                  "%s yourself (make room in your home, /var/tmp or /tmp)",
                  news_path(protector, project->path));
}

static int prepare_and_keep_locks(struct protector *protector, sbx_error **err)
{
    if (projects_open(protector, err) < 0)
        return -1;
    protector->is_busy = true;
    protector->is_hurried = true;
    if (lock_and_look_until_sure(protector, err) < 0)
        return -1;
    each (project, protector->projects)
        open_journal(protector, *project);
    return 0;
}

int protector_prepare(struct protector *protector, sbx_error **err)
{
    if (prepare_and_keep_locks(protector, err) < 0)
        return -1;
    each (project, protector->projects)
        journal_update(protector, *project);
    projects_unlock(protector);
    return 0;
}

static void tell_bound(struct protector *protector)
{
    if (protector->view.unsearched)
        news_note(protector,
                  "%s has too many entries, or lies too deep, so not all repositories and settings "
                  "there are protected (use a cow workspace)",
                  news_path(protector, protector->view.unsearched));
}

int protector_begin(struct protector *protector, const strings *hidden, sbx_error **err)
{
    if (prepare_and_keep_locks(protector, err) < 0)
        return -1;
    int result = guarding_before_command(protector, hidden, err);
    if (result == 0) {
        if (protector->has_processes)
            index_watch_check(protector);
        index_watch_begin(protector);
        moved_masks_tell(protector);
        each (project, protector->projects)
            journal_update(protector, *project);
        tell_bound(protector);
        result = sticky_error_check("guard the protected files", err);
    }
    projects_unlock(protector);
    if (result < 0)
        return -1;
    protector->has_processes = true;
    protector->had_processes = true;
    activity_begin_look(protector, false);
    if (protector->projects.count)
        protector->next_look = smaller(protector->next_look, clock_now() + LOOK_INTERVAL);
    return 0;
}

static void leave_project(struct protector *protector, struct project *project, bool had_commands)
{
    if (had_commands)
        tips_record(protector, project, false);
    journal_close(project);
    if (!project->store.marks.count || journal_has_live_peer(project))
        return;
    const char *kept = store_remove_marks(&project->store);
    if (kept)
        news_note(protector,
                  "sbx could not undo what it had done to %s for the command (the next run will)",
                  news_path(protector, kept));
}

/* No process is left that could hold one of the host's files open, or stand in one of its folders.
 */
static void become_idle(struct protector *protector, bool had_commands)
{
    index_refresh_for_host(protector);
    each (project, protector->projects)
        leave_project(protector, *project, had_commands);
    each_watched (file, protector) {
        file->is_exposed = file->guard == GUARD_NONE || file->held < 0;
        each (entry, file->trusted)
            if (entry->has_other_names && S_ISREG(entry->mode))
                file->is_exposed = true;
    }
}

static uint64_t time_to_next_look(const struct protector *protector, uint64_t cost)
{
    uint64_t interval = LOOK_INTERVAL;
    each_watched (file, protector)
        if (file->suspect_since || file->waiting_since)
            interval = SHORT_INTERVAL;
    return smaller(larger(interval, cost * COST_FACTOR), SLOWEST_INTERVAL);
}

static int look_for(struct protector *protector, enum look_reason reason, sbx_error **err)
{
    bool had_commands = protector->had_processes;
    if (projects_lock(protector, err) < 0)
        return -1;
    activity_begin_look(protector, protector->has_processes);
    int result = look(protector, err);
    if (reason != LOOK_IN_PASSING) {
        index_watch_check(protector);
        tell_bound(protector);
    }
    /* After a failure the journal stays, so that the next run looks again. */
    if (result == 0 && reason == LOOK_WHEN_IDLE)
        become_idle(protector, had_commands);
    projects_unlock(protector);
    return result;
}

void protector_look(struct protector *protector, enum look_reason reason)
{
    cleanup_error sbx_error *error = NULL;
    uint64_t began = clock_now();
    uint64_t verdicts = protector->verdict_count;
    if (!protector->is_busy && !protector->had_processes)
        return;
    protector->is_hurried = reason != LOOK_IN_PASSING;
    if (reason == LOOK_WHEN_IDLE) {
        protector->has_processes = false;
        protector->is_busy = false;
    }
    if (look_for(protector, reason, &error) < 0)
        news_loss(protector, "%s; check the protected files yourself before you use them",
                  error_message(error));
    /* Only a look that found nothing says what looking costs. */
    uint64_t cost = 0;
    if (verdicts == protector->verdict_count)
        cost = clock_now() - began;
    protector->next_look = NEVER;
    if (protector->has_processes && protector->projects.count)
        protector->next_look = clock_now() + time_to_next_look(protector, cost);
}

void protector_do_without_listener(struct protector *protector)
{
    each_watched (file, protector)
        if (file->guard == GUARD_STAND_IN)
            index_watch_add(protector, file->path);
}

bool protector_has_stand_in(const struct protector *protector, const char *path)
{
    each_watched (file, protector)
        if (file->guard == GUARD_STAND_IN && equal(file->path, path))
            return true;
    return false;
}

strings protector_read_only(const struct protector *protector, struct arena *arena,
                            bool are_for_init)
{
    strings paths = {0};
    each_watched (file, protector) {
        if (file->guard != GUARD_READ_ONLY && !are_for_init)
            continue;
        strings aliases = guarding_aliases(protector->plan, arena, file->path);
        each (alias, aliases)
            *vec_push(arena, &paths) = *alias;
    }
    strings_sort(&paths);
    return paths;
}
