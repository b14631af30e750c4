/* Judges one path by three versions: the command's, the host's, and the one that the host had
 * before. */
#include "caller/changes/verdict.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"

/* Past this much, only times and sizes are kept, so that removing a big tree stays quick. */
#define DIGEST_BUDGET (64 * MIB)

static const char *former_folder(struct survey_walk *walker, const struct path_pair *entry)
{
    mode_t mode = entry->lower.st_mode;
    if (entry->upper.st_mode == mode)
        return fingerprint_of_folder(walker->arena, mode);
    if (entry->location != LOCATION_SAME)
        return FINGERPRINT_UNKNOWN;
    /* The modes differ, and either side may have changed its own. */
    if (S_ISDIR(entry->upper.st_mode) && run_start_precedes(walker->request->start, &entry->lower))
        mode = run_start_folder_mode(walker->request->start, entry->path);
    if (!mode)
        return FINGERPRINT_UNKNOWN;
    return fingerprint_of_folder(walker->arena, mode);
}

/* What the host had at a path as the run began, judged by what it has now. */
static const char *former_version(struct survey_walk *walker, const struct path_pair *entry)
{
    const struct stat *lower = &entry->lower;
    if (!lower->st_mode) {
        if (entry->location == LOCATION_REPLACED)
            return FINGERPRINT_UNKNOWN;
        return FINGERPRINT_NOTHING;
    }
    if (S_ISDIR(lower->st_mode))
        return former_folder(walker, entry);
    if (entry->location != LOCATION_SAME || run_start_precedes(walker->request->start, lower))
        return FINGERPRINT_UNKNOWN;
    uint64_t cost = (uint64_t)lower->st_size + 4 * KIB;
    bool with_digest = walker->recording && cost <= DIGEST_BUDGET - walker->digested;
    if (with_digest)
        walker->digested += cost;
    return fingerprint_of_file(walker->arena, walker->survey->lower, entry->path, lower,
                               with_digest);
}

const char *verdict_base(struct survey_walk *walker, const struct path_pair *entry)
{
    /* The ledger may be read anew while the survey is still in use. */
    const char *known = arena_copy(walker->arena, node_base(entry->node));
    if (known)
        return known;
    /* No command has seen what the host added after its folder was hidden. */
    if (entry->was_hidden && entry->lower.st_mode)
        known = FINGERPRINT_UNKNOWN;
    else
        known = former_version(walker, entry);
    if (walker->recording)
        *vec_push(walker->arena, &walker->survey->fresh) =
            (struct path_record){.path = entry->path, .fingerprint = known};
    return known;
}

/* Whether the host's mode at a path is one that an `apply` leaves between two of its steps. */
static bool is_half_applied(mode_t former_type, mode_t lower, mode_t upper)
{
    if (former_type == (upper & S_IFMT))
        return false;
    /* What had another type is removed first. */
    if (!lower)
        return former_type != 0;
    /* Release 0.1.0 made each folder with mode 700. */
    return lower == (S_IFDIR | 0700);
}

bool verdict_may_replace(const struct survey_walk *walker, const struct path_pair *entry)
{
    mode_t lower = entry->lower.st_mode;
    mode_t upper = entry->upper.st_mode;
    /* A folder's contents are judged one by one. */
    if (S_ISDIR(lower) && !S_ISDIR(upper))
        return S_ISDIR(fingerprint_type(entry->known));
    if (walker->resuming && is_half_applied(fingerprint_type(entry->known), lower, upper))
        return true;
    return fingerprint_matches(entry->known, walker->survey->lower, entry->path, &entry->lower);
}

static bool is_unwritten_copy(const struct path_pair *entry)
{
    struct layer_entry placed = node_entry(entry->node);
    struct layer_entry now = entry_from_status(&entry->upper);
    if (!(placed.flags & ENTRY_COPY) || S_ISDIR(placed.mode))
        return false;
    return entry_is_unchanged(&placed, &now);
}

/* Whether the command left the path as it found it, whatever the host has done to it since. */
static bool is_untouched(const struct survey_walk *walker, const struct path_pair *entry)
{
    /* A folder that the host no longer has must be made again, for what is in it. */
    if (is_folder_only_in_upper(entry))
        return false;
    if (is_unwritten_copy(entry))
        return true;
    return fingerprint_matches(entry->known, walker->survey->upper, entry->path, &entry->upper);
}

static bool is_same_in_both(const struct survey_walk *walker, const struct path_pair *entry)
{
    if (entry->upper.st_mode != entry->lower.st_mode)
        return false;
    if (S_ISDIR(entry->upper.st_mode))
        return true;
    if (entry->upper.st_size != entry->lower.st_size)
        return false;
    return layer_same(walker->survey->upper, walker->survey->lower, entry->path, &entry->upper);
}

bool verdict_is_unchanged(const struct survey_walk *walker, const struct path_pair *entry)
{
    if (!is_carried(entry->upper.st_mode))
        return false;
    return is_same_in_both(walker, entry) || is_untouched(walker, entry);
}

bool verdict_is_outdated(const struct survey_walk *walker, const struct path_pair *entry)
{
    mode_t upper = entry->upper.st_mode;
    /* A whiteout with nothing to hide. */
    if (S_ISCHR(upper))
        return !entry->lower.st_mode;
    if (fingerprint_is_current(entry->known, &entry->lower))
        return false;
    return verdict_is_unchanged(walker, entry);
}

bool verdict_is_contested(const struct survey_walk *walker, const struct path_pair *entry)
{
    /* `git gc` removes a branch's file when it packs the branch. */
    bool may_be_packed = S_ISCHR(entry->upper.st_mode) && git_folder_rest(entry->path);
    bool commands_have_a_version = S_ISREG(entry->upper.st_mode) || may_be_packed;
    if (!commands_have_a_version || !S_ISREG(entry->lower.st_mode))
        return false;
    return !verdict_may_replace(walker, entry);
}

bool verdict_is_hosts_addition(const struct path_pair *parent, const struct path_pair *entry)
{
    if (entry->upper.st_mode || node_base(entry->node))
        return false;
    return entry->was_hidden && S_ISDIR(parent->upper.st_mode);
}

bool verdict_was_just_dropped(const struct survey_walk *walker, const struct path_pair *entry)
{
    int upper = walker->survey->upper;
    struct stat now;
    if (layer_look(upper, entry->path, &now) < 0)
        return false;
    if (now.st_mode)
        return false;
    if (entry->upper.st_mode)
        return true;
    for (const struct open_folder *above = walker->current; above; above = above->parent) {
        const struct path_pair *folder = &above->entry;
        if (!S_ISDIR(folder->upper.st_mode))
            return false;
        if (folder->opaque && layer_is_opaque(upper, folder->path) != 0)
            return false;
    }
    return true;
}

bool verdict_is_abandoned(const struct survey_walk *walker, const struct open_folder *folder)
{
    const struct survey *survey = walker->survey;
    const struct path_pair *entry = &folder->entry;
    /* The top of the workspace has no record. */
    if (!entry->known)
        return false;
    if (!is_folder_only_in_upper(entry))
        return false;
    if (survey->changes.count > folder->changes_before || walker->kept > folder->kept_before)
        return false;
    if (survey->omissions.count > entry->first_omission)
        return false;
    /* The walk has cleared the upper folder's setgid bit, which the record may have. */
    struct stat with_setgid = {.st_mode = entry->upper.st_mode | S_ISGID};
    return fingerprint_is_current(entry->known, &entry->upper) ||
           fingerprint_is_current(entry->known, &with_setgid);
}
