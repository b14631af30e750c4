/* Walks the upper layer. Its cost follows the size of the changes, not of the workspace. */
#include "workspace/survey.h"

#include "base/file.h"
#include "base/path.h"
#include "base/quote.h"
#include "workspace/fingerprint.h"
#include "workspace/layer.h"
#include "workspace/run_start.h"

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
    uint64_t digested;
    sbx_error **err;
};

/* One path in both layers. */
struct entry {
    const char *path;
    struct stat upper, lower;
    enum whereabouts whereabouts;
    bool opaque;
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
    const char *name = *path ? quote_name(walker->arena, path) : "the workspace";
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
    if (known)
        return known;
    known = former_version(walker, entry);
    if (walker->recording)
        *vec_push(walker->arena, &walker->fresh) = (struct path_record){entry->path, known};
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
                       mode_t after, bool conflict)
{
    const struct stat *lower = &entry->lower;
    *vec_push(walker->arena, &walker->survey->changes) = (struct change){
        .path = entry->path,
        .before = before,
        .after = after,
        .size = after ? entry->upper.st_size : 0,
        .host = {lower->st_ino, lower->st_size, lower->st_mtim, lower->st_ctim,
                 lower->st_nlink > 1},
        .conflict = conflict,
    };
}

static bool is_carried(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode);
}

static int visit_children(struct walker *walker, const struct entry *folder);

/* Removes what the host has at a path. A folder stays if something in it had to be left out. */
static int visit_removed(struct walker *walker, const struct entry *entry, bool conflict)
{
    size_t omitted = walker->survey->omissions.count;
    if (S_ISDIR(entry->lower.st_mode) && !S_ISDIR(entry->upper.st_mode)) {
        if (visit_children(walker, entry) < 0)
            return -1;
    }
    if (!walker->recording && entry->lower.st_mode && walker->survey->omissions.count == omitted)
        add_change(walker, entry, entry->lower.st_mode, 0, conflict);
    return 0;
}

static int visit_retyped(struct walker *walker, const struct entry *entry, bool conflict)
{
    struct survey *survey = walker->survey;
    size_t first = survey->changes.count, omitted = survey->omissions.count;
    if (visit_removed(walker, entry, conflict) < 0)
        return -1;
    if (survey->omissions.count > omitted) {
        omit(walker, entry->path, "the folder in its place cannot be removed");
        return 0;
    }
    for (size_t i = first; i < survey->changes.count; i++)
        survey->changes.items[i].makes_room = true;
    if (!walker->recording)
        add_change(walker, entry, 0, entry->upper.st_mode, conflict);
    return 0;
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

static int compare_layers(struct walker *walker, const struct entry *entry)
{
    mode_t lower = entry->lower.st_mode, upper = entry->upper.st_mode;
    const char *known = base_of(walker, entry);
    bool conflict = false;
    if (!walker->recording) {
        if (is_carried(upper) && is_same_in_both(walker, entry))
            return 0;
        if (is_carried(upper) && is_untouched(walker, entry, known))
            return 0;
        conflict = !may_replace(walker, entry, known);
    }
    /* A whiteout. FIFOs and sockets are not carried over, but they do replace what was there. */
    if (!is_carried(upper))
        return visit_removed(walker, entry, conflict);
    if (lower && (lower & S_IFMT) != (upper & S_IFMT))
        return visit_retyped(walker, entry, conflict);
    if (!walker->recording)
        add_change(walker, entry, lower, upper, conflict);
    return 0;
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

static int visit(struct walker *walker, const struct entry *parent, const char *name)
{
    struct entry entry = {.path = path_join(walker->arena, parent->path, name),
                          .opaque = parent->opaque};
    if (walker->arena->failed)
        return fail_memory(walker->err);
    if (strlen(entry.path) > SURVEY_PATH_MAX) {
        omit(walker, entry.path, "its path is over 4000 bytes");
        return 0;
    }
    if (look_in_both(walker, parent, &entry) < 0)
        return omit_or_fail(walker, entry.path);
    /* A running command has just removed it. */
    if (!entry.upper.st_mode && !hides_lower(parent))
        return 0;
    if (compare_layers(walker, &entry) < 0)
        return -1;
    if (!S_ISDIR(entry.upper.st_mode))
        return 0;
    int opaque = layer_is_opaque(walker->survey->upper, entry.path);
    if (opaque < 0)
        return omit_or_fail(walker, entry.path);
    entry.opaque |= opaque;
    return visit_children(walker, &entry);
}

static bool is_staged(const struct walker *walker, const char *name)
{
    if (after(name, walker->changes->staging_prefix))
        return true;
    return walker->resuming && equal(name, OLD_STAGING_NAME);
}

/* Visits the names that only the host has. Both lists are sorted. */
static int visit_host_names(struct walker *walker, const struct entry *folder, const strings *ours,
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
                        path_join(walker->arena, folder->path, *name));
        else if (hides_lower(folder) && visit(walker, folder, *name) < 0)
            return -1;
    }
    return 0;
}

static int visit_names(struct walker *walker, const struct entry *folder)
{
    const struct survey *survey = walker->survey;
    strings ours = {0}, theirs = {0};
    bool needs_theirs = S_ISDIR(folder->lower.st_mode) && (hides_lower(folder) || walker->resuming);
    if (S_ISDIR(folder->upper.st_mode) &&
        layer_list(walker->arena, survey->upper, folder->path, &ours) < 0)
        return omit_or_fail(walker, folder->path);
    if (needs_theirs && layer_list(walker->arena, survey->lower, folder->path, &theirs) < 0)
        return omit_or_fail(walker, folder->path);
    if (visit_host_names(walker, folder, &ours, &theirs) < 0)
        return -1;
    each (name, ours) {
        if (after(*name, walker->changes->staging_prefix))
            omit(walker, path_join(walker->arena, folder->path, *name), "its name is reserved");
        else if (visit(walker, folder, *name) < 0)
            return -1;
    }
    return 0;
}

/* If the host swaps the folder during the visit, what was seen in it may belong to either one. */
static int visit_children(struct walker *walker, const struct entry *folder)
{
    struct survey *survey = walker->survey;
    size_t first_record = walker->fresh.count, first_change = survey->changes.count;
    struct stat now;
    if (visit_names(walker, folder) < 0)
        return -1;
    if (!S_ISDIR(folder->lower.st_mode))
        return 0;
    if (layer_look(survey->lower, folder->path, &now) < 0)
        return omit_or_fail(walker, folder->path);
    if (now.st_ino == folder->lower.st_ino)
        return 0;
    for (size_t i = first_record; i < walker->fresh.count; i++)
        walker->fresh.items[i].fingerprint = FINGERPRINT_UNKNOWN;
    for (size_t i = first_change; i < survey->changes.count; i++)
        survey->changes.items[i].conflict = true;
    return 0;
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
        return fail_errno(walker->err, "cannot open %s/upper", changes->folder);
    survey->lower = open(changes->workspace, flags);
    if (survey->lower < 0)
        return fail_errno(walker->err, "cannot open the workspace %s", changes->workspace);
    if (fstat(survey->lower, &top.lower) < 0)
        return fail_errno(walker->err, "cannot look at the workspace %s", changes->workspace);
    if (load_state(walker) < 0)
        return fail_errno(walker->err, "cannot read the records in %s", changes->folder);
    top.whereabouts = run_start_locate(&walker->start, "", &top.lower);
    if (visit_children(walker, &top) < 0)
        return -1;
    return walker->arena->failed ? fail_memory(walker->err) : 0;
}

int survey_make(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    *survey = (struct survey)SURVEY_NONE;
    return walk(&(struct walker){
        .survey = survey, .arena = &survey->arena, .changes = changes, .err = err});
}

int survey_record(const struct changes *changes, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    cleanup_buf struct buf text = {0};
    struct walker walker = {.survey = &survey,
                            .arena = &survey.arena,
                            .changes = changes,
                            .recording = true,
                            .err = err};
    if (walk(&walker) < 0)
        return -1;
    if (!walker.fresh.count)
        return 0;
    path_records_encode(&text, &walker.base);
    path_records_encode(&text, &walker.fresh);
    if (text.failed)
        return fail_memory(err);
    if (file_replace(changes->lock, CHANGES_BASE, text.data, text.length, 0600) < 0)
        return fail_errno(err, "cannot write %s/" CHANGES_BASE, changes->folder);
    return 0;
}
