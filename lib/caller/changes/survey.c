/* Walks the upper layer. Its cost follows the size of the changes, not of the workspace. */
#include "caller/changes/survey.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/changes/outdated.h"
#include "caller/changes/run_start.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/sha256.h"

/* Past this much, only times and sizes are kept, so that removing a big tree stays quick. */
#define DIGEST_BUDGET (64 * MIB)
/* The one name under which release 0.1.0 staged each file. */
#define OLD_STAGING_NAME ".sbx-apply-in-progress"

struct walker {
    struct survey *survey;
    struct arena *arena;
    const struct changes *changes;
    struct run_start start;
    path_records base, fresh; /* What was stored, and what this walk has found out. */
    bool resuming;            /* An `apply` was cut short. */
    bool recording;           /* Only `fresh` is wanted. */
    bool ends_run;            /* The upper layer has just been unmounted. */
    bool starts_run;          /* What is outdated is wanted too. */
    size_t staying;           /* How many entries of the upper layer were not outdated. */
    struct open_folder *current;
    uint64_t digested;
    sbx_error **err;
};

/* One path in both layers. */
struct entry {
    const char *path;
    const char *known; /* The fingerprint of what the host had. */
    struct stat upper, lower;
    enum whereabouts whereabouts;
    bool opaque, conflict;
    size_t first_record, first_change, first_omission; /* The lists' lengths as its visit began. */
};

/* A folder whose visit is under way. They are not on the stack, as a command chooses the depth. */
struct open_folder {
    struct open_folder *parent;
    struct entry entry;
    strings names;
    size_t visited;
    size_t changes_before, staying_before; /* The counts as its contents' turn came. */
};

void survey_free(struct survey *survey)
{
    fd_close(&survey->upper);
    fd_close(&survey->lower);
    arena_free(&survey->arena);
}

static void omit(struct walker *walker, const char *path, const char *reason)
{
    *vec_push(walker->arena, &walker->survey->omissions) = (struct omission){path, reason};
}

/* A path that the user may not read is left out; any other failure ends the survey. */
static int omit_or_fail(struct walker *walker, const char *path)
{
    int code = errno;
    if (code == EACCES && *path) {
        omit(walker, path, "it cannot be read");
        return 0;
    }
    const char *name = *path ? quote_word(walker->arena, path) : "the workspace";
    errno = code;
    return fail_errno(walker->err, "cannot look at %s", name);
}

static const char *former_folder(struct walker *walker, const struct entry *entry)
{
    mode_t mode = entry->lower.st_mode;
    bool is_kept = S_ISDIR(entry->upper.st_mode);
    bool same_mode = entry->upper.st_mode == mode;
    if (entry->whereabouts != PLACED_AS_BEFORE && !same_mode)
        return FINGERPRINT_UNKNOWN;
    /* Either side may have changed the mode. */
    if (is_kept && !same_mode && run_start_precedes(&walker->start, &entry->lower))
        mode = run_start_folder_mode(&walker->start, entry->path);
    return mode ? fingerprint_of_folder(walker->arena, mode) : FINGERPRINT_UNKNOWN;
}

/* What the host had at a path as the run began, judged by what it has now. */
static const char *former_version(struct walker *walker, const struct entry *entry)
{
    const struct stat *lower = &entry->lower;
    if (!lower->st_mode)
        return entry->whereabouts == PLACED_REPLACED ? FINGERPRINT_UNKNOWN : FINGERPRINT_NOTHING;
    if (S_ISDIR(lower->st_mode))
        return former_folder(walker, entry);
    if (entry->whereabouts != PLACED_AS_BEFORE || run_start_precedes(&walker->start, lower))
        return FINGERPRINT_UNKNOWN;
    uint64_t cost = (uint64_t)lower->st_size + 4 * KIB;
    bool with_digest = walker->recording && cost <= DIGEST_BUDGET - walker->digested;
    if (with_digest)
        walker->digested += cost;
    return fingerprint_of_file(walker->arena, walker->survey->lower, entry->path, lower,
                               with_digest);
}

/* Call it once for each entry. */
static const char *base_of(struct walker *walker, const struct entry *entry)
{
    const char *known = path_records_find(&walker->base, entry->path);
    if (known) {
        path_records_need(&walker->base, entry->path, true);
        return known;
    }
    known = former_version(walker, entry);
    if (walker->recording)
        *vec_push(walker->arena, &walker->fresh) =
            (struct path_record){.path = entry->path, .fingerprint = known};
    return known;
}

/* Whether the host's mode at a path is one that an `apply` leaves between two of its steps. */
static bool is_half_applied(mode_t former_type, mode_t lower, mode_t upper)
{
    if (former_type == (upper & S_IFMT))
        return false;
    /* What had another type is removed first. Release 0.1.0 made each folder with mode 700. */
    return lower ? lower == (S_IFDIR | 0700) : former_type != 0;
}

/* Whether the host's present version of a path may give way to the command's. */
static bool may_replace(const struct walker *walker, const struct entry *entry, const char *known)
{
    mode_t lower = entry->lower.st_mode, upper = entry->upper.st_mode;
    /* A folder's contents are judged one by one. */
    if (S_ISDIR(lower) && !S_ISDIR(upper))
        return S_ISDIR(fingerprint_type(known));
    if (walker->resuming && is_half_applied(fingerprint_type(known), lower, upper))
        return true;
    return fingerprint_matches(known, walker->survey->lower, entry->path, &entry->lower);
}

static void add_change(struct walker *walker, const struct entry *entry, mode_t before,
                       mode_t after)
{
    if (walker->recording)
        return;
    const struct stat *lower = &entry->lower;
    *vec_push(walker->arena, &walker->survey->changes) = (struct change){
        .path = entry->path,
        .before = before,
        .after = after,
        .size = after ? entry->upper.st_size : 0,
        .modified = entry->upper.st_mtim,
        .host = {lower->st_ino, lower->st_size, lower->st_mtim, lower->st_ctim,
                 lower->st_nlink > 1},
        .conflict = entry->conflict,
    };
}

static bool is_carried(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode);
}

/* Removes what the host has at a path, after all that is in it, and adds what takes its place. */
static void add_removal(struct walker *walker, const struct entry *entry)
{
    struct survey *survey = walker->survey;
    /* A whiteout is not carried over, nor is a FIFO or a socket, but each removes what was there.
     */
    bool is_replaced = is_carried(entry->upper.st_mode);
    if (survey->omissions.count > entry->first_omission) {
        if (is_replaced)
            omit(walker, entry->path, "the folder in its place cannot be removed");
        return;
    }
    add_change(walker, entry, entry->lower.st_mode, 0);
    if (!is_replaced)
        return;
    for (size_t i = entry->first_change; i < survey->changes.count; i++)
        survey->changes.items[i].makes_room = true;
    add_change(walker, entry, 0, entry->upper.st_mode);
}

/* Whether the command left the path as it found it, whatever the host has done to it since. */
static bool is_untouched(const struct walker *walker, const struct entry *entry, const char *known)
{
    /* A folder that the host no longer has must be made again, for what is in it. */
    if (S_ISDIR(entry->upper.st_mode) && !S_ISDIR(entry->lower.st_mode))
        return false;
    return fingerprint_matches(known, walker->survey->upper, entry->path, &entry->upper);
}

static bool is_same_in_both(const struct walker *walker, const struct entry *entry)
{
    if (entry->upper.st_mode != entry->lower.st_mode)
        return false;
    if (S_ISDIR(entry->upper.st_mode))
        return true;
    return entry->upper.st_size == entry->lower.st_size &&
           layer_same(walker->survey->upper, walker->survey->lower, entry->path, &entry->upper);
}

/* Whether the host has changed a path at which nothing is pending. */
static bool is_outdated(const struct walker *walker, const struct entry *entry)
{
    mode_t upper = entry->upper.st_mode;
    /* A whiteout with nothing to hide. */
    if (S_ISCHR(upper))
        return !entry->lower.st_mode;
    if (!is_carried(upper) || fingerprint_is_current(entry->known, &entry->lower))
        return false;
    return is_same_in_both(walker, entry) || is_untouched(walker, entry, entry->known);
}

static void add_outdated(struct walker *walker, const struct entry *entry)
{
    path_records_need(&walker->base, entry->path, false);
    walker->fresh.count = entry->first_record;
    *vec_push(walker->arena, &walker->survey->outdated) = (struct outdated){
        .path = entry->path,
        .upper = entry->upper.st_mode,
        .lower = entry->lower.st_mode,
        .in_opaque_folder = entry->opaque,
    };
}

/* Whether a run that is starting has dropped the path from the upper layer during this walk. */
static bool was_just_dropped(const struct walker *walker, const struct entry *entry)
{
    int upper = walker->survey->upper;
    struct stat now;
    if (layer_look(upper, entry->path, &now) < 0 || now.st_mode)
        return false;
    if (entry->upper.st_mode)
        return true;
    for (const struct open_folder *above = walker->current; above; above = above->parent) {
        const struct entry *folder = &above->entry;
        if (!S_ISDIR(folder->upper.st_mode))
            return false;
        if (folder->opaque && layer_is_opaque(upper, folder->path) != 0)
            return false;
    }
    return true;
}

/* Returns whether a folder of the host's is to go, whose contents must then be visited first. */
static bool compare_layers(struct walker *walker, struct entry *entry)
{
    mode_t lower = entry->lower.st_mode, upper = entry->upper.st_mode;
    const char *known = entry->known;
    if (!walker->recording) {
        if (is_carried(upper) && is_same_in_both(walker, entry))
            return false;
        if (is_carried(upper) && is_untouched(walker, entry, known))
            return false;
        entry->conflict = !may_replace(walker, entry, known);
        if (entry->conflict && was_just_dropped(walker, entry))
            return false;
    }
    if (S_ISDIR(lower) && !S_ISDIR(upper))
        return true;
    bool keeps_type = !lower || (lower & S_IFMT) == (upper & S_IFMT);
    if (is_carried(upper) && keeps_type)
        add_change(walker, entry, lower, upper);
    else if (lower)
        add_removal(walker, entry);
    return false;
}

static int look_in_both(struct walker *walker, const struct entry *parent, struct entry *entry)
{
    const struct survey *survey = walker->survey;
    if (S_ISDIR(parent->upper.st_mode) && layer_look(survey->upper, entry->path, &entry->upper) < 0)
        return -1;
    if (S_ISDIR(parent->lower.st_mode) && layer_look(survey->lower, entry->path, &entry->lower) < 0)
        return -1;
    /* Neither bit is ever applied; a folder inherits setgid from its parent. */
    entry->upper.st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
    if (S_ISDIR(entry->upper.st_mode) && S_ISDIR(entry->lower.st_mode))
        entry->upper.st_mode |= entry->lower.st_mode & S_ISGID;
    entry->whereabouts = parent->whereabouts;
    if (parent->whereabouts == PLACED_AS_BEFORE &&
        run_start_precedes(&walker->start, &parent->lower))
        entry->whereabouts = run_start_locate(&walker->start, entry->path, &entry->lower);
    return 0;
}

static bool hides_lower(const struct entry *folder)
{
    return folder->opaque || !S_ISDIR(folder->upper.st_mode);
}

static bool is_staged(const struct walker *walker, const char *name)
{
    if (after(name, walker->changes->staging_prefix))
        return true;
    return walker->resuming && equal(name, OLD_STAGING_NAME);
}

/* Takes the names that only the host has. Both lists are sorted. */
static void take_host_names(struct walker *walker, struct open_folder *folder, const strings *ours,
                            const strings *theirs)
{
    size_t next = 0;
    each (name, *theirs) {
        while (next < ours->count && strcmp(ours->items[next], *name) < 0)
            next++;
        if (next < ours->count && equal(ours->items[next], *name))
            continue;
        if (is_staged(walker, *name))
            strings_add(walker->arena, &walker->survey->leftovers,
                        path_join(walker->arena, folder->entry.path, *name));
        else if (hides_lower(&folder->entry))
            *vec_push(walker->arena, &folder->names) = *name;
    }
}

static int enter_folder(struct walker *walker, const struct entry *entry)
{
    const struct survey *survey = walker->survey;
    strings ours = {0}, theirs = {0};
    struct open_folder *folder = arena_alloc(walker->arena, sizeof *folder);
    if (!folder)
        return fail_memory(walker->err);
    *folder = (struct open_folder){.parent = walker->current,
                                   .entry = *entry,
                                   .changes_before = walker->survey->changes.count,
                                   .staying_before = walker->staying};
    walker->current = folder;
    bool needs_theirs = S_ISDIR(entry->lower.st_mode) && (hides_lower(entry) || walker->resuming);
    if (S_ISDIR(entry->upper.st_mode) &&
        layer_list(walker->arena, survey->upper, entry->path, &ours) < 0)
        return omit_or_fail(walker, entry->path);
    if (needs_theirs && layer_list(walker->arena, survey->lower, entry->path, &theirs) < 0)
        return omit_or_fail(walker, entry->path);
    take_host_names(walker, folder, &ours, &theirs);
    each (name, ours)
        *vec_push(walker->arena, &folder->names) = *name;
    return 0;
}

/* If the host swaps a folder during its visit, what was seen in it may belong to either one. */
static void distrust_contents(struct walker *walker, const struct entry *folder)
{
    for (size_t i = folder->first_record; i < walker->fresh.count; i++)
        walker->fresh.items[i].fingerprint = FINGERPRINT_UNKNOWN;
    for (size_t i = folder->first_change; i < walker->survey->changes.count; i++)
        walker->survey->changes.items[i].conflict = true;
}

/* Whether the host has removed a folder which the command neither changed nor changed anything in.
 */
static bool is_abandoned(const struct walker *walker, const struct open_folder *folder)
{
    const struct survey *survey = walker->survey;
    const struct entry *entry = &folder->entry;
    if (!entry->known || !S_ISDIR(entry->upper.st_mode) || S_ISDIR(entry->lower.st_mode))
        return false;
    if (survey->changes.count > folder->changes_before || walker->staying > folder->staying_before)
        return false;
    if (survey->omissions.count > entry->first_omission)
        return false;
    /* The upper layer's setgid bit was not taken. */
    struct stat with_setgid = {.st_mode = entry->upper.st_mode | S_ISGID};
    return fingerprint_is_current(entry->known, &entry->upper) ||
           fingerprint_is_current(entry->known, &with_setgid);
}

static int leave_folder(struct walker *walker)
{
    const struct open_folder *folder = walker->current;
    const struct entry *entry = &folder->entry;
    struct stat now;
    walker->current = folder->parent;
    if (is_abandoned(walker, folder)) {
        walker->survey->changes.count = entry->first_change;
        if (walker->starts_run) {
            add_outdated(walker, entry);
            walker->staying--;
        }
    }
    if (!S_ISDIR(entry->lower.st_mode))
        return 0;
    if (layer_look(walker->survey->lower, entry->path, &now) < 0)
        return omit_or_fail(walker, entry->path);
    if (now.st_ino != entry->lower.st_ino)
        distrust_contents(walker, entry);
    if (!S_ISDIR(entry->upper.st_mode))
        add_removal(walker, entry);
    return 0;
}

static int enter_upper_folder(struct walker *walker, struct entry *entry)
{
    int opaque = layer_is_opaque(walker->survey->upper, entry->path);
    if (opaque < 0)
        return omit_or_fail(walker, entry->path);
    if (opaque)
        entry->opaque = true;
    if (walker->ends_run && (entry->opaque || !S_ISDIR(entry->lower.st_mode)))
        layer_forget_origin(walker->survey->upper, entry->path, entry->upper.st_mode);
    return enter_folder(walker, entry);
}

static int visit(struct walker *walker, const struct entry *parent, const char *name)
{
    struct entry entry = {.path = path_join(walker->arena, parent->path, name),
                          .opaque = parent->opaque,
                          .first_record = walker->fresh.count,
                          .first_change = walker->survey->changes.count,
                          .first_omission = walker->survey->omissions.count};
    if (walker->arena->failed)
        return fail_memory(walker->err);
    if (strlen(entry.path) > SURVEY_PATH_MAX) {
        omit(walker, entry.path, "its path is over 4000 bytes");
        return 0;
    }
    if (after(name, walker->changes->staging_prefix)) {
        omit(walker, entry.path, "its name is reserved");
        return 0;
    }
    if (look_in_both(walker, parent, &entry) < 0)
        return omit_or_fail(walker, entry.path);
    /* A running command has just removed it. */
    if (!entry.upper.st_mode && !hides_lower(parent))
        return 0;
    entry.known = base_of(walker, &entry);
    if (walker->starts_run && is_outdated(walker, &entry)) {
        add_outdated(walker, &entry);
        /* A folder stays for what is in it, and only takes the host's mode. */
        if (!S_ISDIR(entry.upper.st_mode))
            return 0;
    }
    if (walker->starts_run)
        walker->staying++;
    if (compare_layers(walker, &entry))
        return enter_folder(walker, &entry);
    if (S_ISDIR(entry.upper.st_mode))
        return enter_upper_folder(walker, &entry);
    if (S_ISREG(entry.upper.st_mode) && walker->ends_run)
        layer_forget_origin(walker->survey->upper, entry.path, entry.upper.st_mode);
    return 0;
}

static int visit_all(struct walker *walker, const struct entry *top)
{
    int result = enter_folder(walker, top);
    while (result == 0 && walker->current) {
        struct open_folder *folder = walker->current;
        if (folder->visited < folder->names.count)
            result = visit(walker, &folder->entry, folder->names.items[folder->visited++]);
        else
            result = leave_folder(walker);
    }
    return result;
}

static int load_state(struct walker *walker)
{
    const struct changes *changes = walker->changes;
    struct stat marker;
    /* The end of a run writes the base and then removes the marker, so the marker is read first. */
    if (run_start_load(walker->arena, changes, &walker->start) < 0)
        return -1;
    if (path_records_load(walker->arena, changes->lock, CHANGES_BASE, &walker->base) < 0)
        return -1;
    walker->resuming = fstatat(changes->lock, CHANGES_APPLYING, &marker, 0) == 0;
    return walker->resuming || errno == ENOENT ? 0 : -1;
}

static int walk(struct walker *walker)
{
    const struct changes *changes = walker->changes;
    struct survey *survey = walker->survey;
    struct entry top = {.path = "", .upper.st_mode = S_IFDIR};
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    survey->upper = openat(changes->lock, "upper", flags);
    if (survey->upper < 0 && errno == ENOENT)
        return 0;
    if (survey->upper < 0)
        return fail_errno(walker->err, "cannot open %s/upper", changes->name);
    const char *workspace = quote_word(walker->arena, changes->workspace);
    survey->lower = open(changes->workspace, flags);
    if (survey->lower < 0)
        return fail_errno(walker->err, "cannot open the workspace %s", workspace);
    if (fstat(survey->lower, &top.lower) < 0)
        return fail_errno(walker->err, "cannot look at the workspace %s", workspace);
    if (load_state(walker) < 0)
        return fail_errno(walker->err, "cannot read the records in %s", changes->name);
    top.whereabouts = run_start_locate(&walker->start, "", &top.lower);
    if (visit_all(walker, &top) < 0)
        return -1;
    return walker->arena->failed ? fail_memory(walker->err) : 0;
}

int survey_make(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    *survey = (struct survey)SURVEY_NONE;
    return walk(&(struct walker){
        .survey = survey, .arena = &survey->arena, .changes = changes, .err = err});
}

bool survey_follows_removal(const struct survey *survey, size_t index)
{
    const struct change *changes = survey->changes.items;
    return index > 0 && equal(changes[index - 1].path, changes[index].path);
}

/* The records go last. If a kill leaves some, the next walk does not meet their paths either. */
static int drop_outdated(struct walker *walker)
{
    const struct changes *changes = walker->changes;
    if (outdated_drop(walker->survey, walker->err) < 0)
        return -1;
    if (path_records_strike(changes->lock, CHANGES_BASE, &walker->base) < 0)
        return fail_errno(walker->err, "cannot write %s/" CHANGES_BASE, changes->name);
    return 0;
}

int survey_record(const struct changes *changes, enum survey_moment moment, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    cleanup_buf struct buf text = {0};
    struct walker walker = {.survey = &survey,
                            .arena = &survey.arena,
                            .changes = changes,
                            .recording = true,
                            .ends_run = moment == SURVEY_AFTER_RUN,
                            .starts_run = moment == SURVEY_BEFORE_RUN,
                            .err = err};
    if (walk(&walker) < 0)
        return -1;
    if (walker.digested > 0 && sha256_load(err) < 0)
        return -1;
    if (walker.starts_run && drop_outdated(&walker) < 0)
        return -1;
    if (!walker.fresh.count)
        return 0;
    path_records_encode(&text, &walker.base);
    path_records_encode(&text, &walker.fresh);
    if (text.failed)
        return fail_memory(err);
    if (file_replace(changes->lock, CHANGES_BASE, text.data, text.length, 0600) == 0)
        return 0;
    if (changes_out_of_room(errno))
        return 1;
    return fail_errno(err, "cannot write %s/" CHANGES_BASE, changes->name);
}
