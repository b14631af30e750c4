/* Git refuses to merge over a file that differs from HEAD, so such files are not written. */
#include "caller/changes/repo_work_tree.h"

#include "caller/changes/repo_index.h"
#include "common/base/path.h"

/* Whether the merge writes or removes a file at this path or above it. */
static bool is_at_or_below_difference(const struct comparison *comparison, const char *name)
{
    for (; strlen(name) > strspn(name, "/"); name = path_parent(comparison->repo->arena, name)) {
        const struct difference *difference = comparison_find(comparison, name);
        if (difference)
            return !entry_is_submodule(difference->before) &&
                   !entry_is_submodule(difference->after);
    }
    return false;
}

static int compare_start(const void *prefix, const void *difference)
{
    return strncmp(prefix, ((const struct difference *)difference)->path, strlen(prefix));
}

static bool is_in_the_way(const struct comparison *comparison, const char *name)
{
    if (!comparison->differences.count)
        return false;
    if (is_at_or_below_difference(comparison, name))
        return true;
    return bsearch(arena_printf(comparison->repo->arena, "%s/", name),
                   comparison->differences.items, comparison->differences.count,
                   sizeof(struct difference), compare_start) != NULL;
}

/* Git keeps only the executable bit, so a merge would make this file readable to others. */
static bool is_made_private(const struct change *change)
{
    const mode_t others_read = S_IRGRP | S_IROTH;
    if (!S_ISREG(change->after) || change->after == change->before)
        return false;
    return (change->after & others_read) != others_read;
}

static enum outcome outcome_for_merge(const struct comparison *comparison,
                                      const struct change *change, const char *name)
{
    const struct difference *difference = comparison_find(comparison, name);
    if (change_is_to_folder(change)) {
        if (!change->before && is_at_or_below_difference(comparison, name))
            return OUTCOME_COMMITTED;
        return OUTCOME_APPLIED;
    }
    if (!change->after) {
        if (!difference)
            return OUTCOME_APPLIED;
        /* A missing file is in no merge's way. */
        if (difference->after && !change->makes_room)
            return OUTCOME_APPLIED;
        return OUTCOME_COMMITTED;
    }
    if (difference && !is_made_private(change) &&
        comparison_is_clean(comparison, &comparison->command, name))
        return OUTCOME_COMMITTED;
    if (is_in_the_way(comparison, name))
        return OUTCOME_SET_ASIDE;
    return OUTCOME_APPLIED;
}

/* Whether the file differs only because the command's HEAD lacks a commit of the host's. */
static bool is_behind(const struct comparison *comparison, const struct change *change,
                      const char *name)
{
    const struct libgit_entry *commands = repo_index_find(&comparison->command.committed, name);
    if (change_is_to_folder(change) || change->is_committed)
        return false;
    if (entry_is_same(commands, repo_index_find(&comparison->host.committed, name)))
        return false;
    if (!change->after)
        return !commands;
    return comparison_is_clean(comparison, &comparison->command, name);
}

static void settle_files(const struct comparison *comparison)
{
    struct survey *survey = comparison->repo->survey;
    const char *retyped = NULL; /* The last path that gets another type. */
    for (size_t i = 0; i < survey->changes.count; i++) {
        struct change *change = &survey->changes.items[i];
        const char *name = comparison_name(comparison, change);
        if (!name || change->outcome != OUTCOME_APPLIED)
            continue;
        if (survey_follows_removal(survey, i))
            retyped = change->path;
        change->outcome = outcome_for_merge(comparison, change, name);
        if (change->outcome != OUTCOME_APPLIED || change->makes_room)
            continue;
        if (retyped && path_within(change->path, retyped))
            continue;
        if (is_behind(comparison, change, name))
            change->outcome = OUTCOME_HOSTS_STAYS;
    }
}

/* The command's version of such a file would take back what the host has committed to it. */
static void dispute_edits_of_older_versions(const struct comparison *comparison)
{
    struct repo *repo = comparison->repo;
    each (change, repo->survey->changes) {
        const char *name = comparison_name(comparison, change);
        if (!name || change->conflict || change_is_to_folder(change))
            continue;
        if (change->outcome != OUTCOME_APPLIED && change->outcome != OUTCOME_SET_ASIDE)
            continue;
        const struct libgit_entry *hosts = repo_index_find(&comparison->host.committed, name);
        if (entry_is_same(hosts, repo_index_find(&comparison->base, name)))
            continue;
        if (entry_is_same(hosts, repo_index_find(&comparison->command.committed, name)))
            continue;
        repo_dispute(repo, change,
                     "was edited at a commit that lacks a change of yours to it; --force takes the "
                     "command's version");
    }
}

/* A new folder is made only if it is empty or gets a file. Additions list a folder first. */
static void settle_added_folder(struct survey *survey, size_t index)
{
    struct change *changes = survey->changes.items;
    enum outcome outcome = OUTCOME_APPLIED;
    size_t end = index + 1;
    for (; end < survey->changes.count; end++) {
        if (!path_below(changes[end].path, changes[index].path))
            break;
        if (changes[end].outcome != OUTCOME_APPLIED)
            outcome = changes[end].outcome;
        else if (!change_is_to_folder(&changes[end]))
            return;
    }
    for (size_t i = index; i < end; i++)
        if (changes[i].outcome == OUTCOME_APPLIED)
            changes[i].outcome = outcome;
}

/* A folder stays while a file in it does. Removals list a folder last. */
static void settle_removed_folder(struct survey *survey, size_t index)
{
    struct change *changes = survey->changes.items;
    for (size_t i = index; i > 0; i--) {
        const struct change *earlier = &changes[i - 1];
        if (!path_below(earlier->path, changes[index].path))
            return;
        if (earlier->outcome != OUTCOME_APPLIED) {
            changes[index].outcome = earlier->outcome;
            return;
        }
    }
}

static void settle_folders(const struct comparison *comparison)
{
    struct survey *survey = comparison->repo->survey;
    for (size_t i = 0; i < survey->changes.count; i++) {
        struct change *change = &survey->changes.items[i];
        if (!comparison_name(comparison, change))
            continue;
        if (S_ISDIR(change->before) && !change->after)
            settle_removed_folder(survey, i);
        else if (S_ISDIR(change->after) && !change->before)
            settle_added_folder(survey, i);
        if (change->outcome == OUTCOME_COMMITTED || change->outcome == OUTCOME_HOSTS_STAYS)
            change->conflict = false;
    }
}

void repo_work_tree_settle(const struct comparison *comparison)
{
    settle_files(comparison);
    settle_folders(comparison);
    dispute_edits_of_older_versions(comparison);
}
