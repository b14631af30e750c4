/* Walks the upper layer and lists its changes. The cost follows the size of the changes, not of the
 * workspace. */
#include "caller/changes/survey_walk.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/layer.h"
#include "caller/changes/verdict.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* The one name under which release 0.1.0 staged each file. */
#define OLD_STAGING_NAME ".sbx-apply-in-progress"

static void omit(struct survey_walk *walker, const char *path, const char *reason)
{
    *vec_push(walker->arena, &walker->survey->omissions) = (struct omission){path, reason};
}

/* A path that the user may not read is left out; any other failure ends the survey. */
static int omit_or_fail(struct survey_walk *walker, const char *path)
{
    int code = errno;
    if (code == EACCES && *path) {
        omit(walker, path, "it cannot be read");
        return 0;
    }
    const char *name = "the workspace";
    if (*path)
        name = quote_word(walker->arena, path);
    errno = code;
    return fail_errno(walker->err, "cannot look at %s", name);
}

static void add_change(struct survey_walk *walker, const struct path_pair *entry, mode_t before,
                       mode_t after)
{
    if (walker->recording)
        return;
    const struct stat *lower = &entry->lower;
    off_t size = 0;
    if (after)
        size = entry->upper.st_size;
    *vec_push(walker->arena, &walker->survey->changes) = (struct change){
        .path = entry->path,
        .before = before,
        .after = after,
        .size = size,
        .modified = entry->upper.st_mtim,
        .host = {.inode = lower->st_ino,
                 .size = lower->st_size,
                 .modified = lower->st_mtim,
                 .changed = lower->st_ctim,
                 .has_other_names = lower->st_nlink > 1},
        .known = entry->known,
        .conflict = entry->conflict,
    };
}

/* Removes what the host has at a path, after all that is in it, and adds what takes its place. */
static void add_removal(struct survey_walk *walker, const struct path_pair *entry)
{
    struct survey *survey = walker->survey;
    /* A whiteout, a FIFO or a socket is not applied, but it still removes what was there. */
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

static void add_outdated(struct survey_walk *walker, const struct path_pair *entry)
{
    walker->survey->fresh.count = entry->first_record;
    *vec_push(walker->arena, &walker->survey->outdated) = (struct outdated){
        .path = entry->path,
        .upper = entry->upper.st_mode,
        .lower = entry->lower.st_mode,
    };
}

/* Lists the change at a path. Returns true instead if a host folder is to go: its contents come
 * first. */
static bool compare_layers(struct survey_walk *walker, struct path_pair *entry)
{
    mode_t lower = entry->lower.st_mode;
    mode_t upper = entry->upper.st_mode;
    if (!walker->recording) {
        if (verdict_is_unchanged(walker, entry))
            return false;
        entry->conflict = !verdict_may_replace(walker, entry);
        if (entry->conflict && verdict_was_just_dropped(walker, entry))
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

static int look_in_both(struct survey_walk *walker, const struct path_pair *parent,
                        struct path_pair *entry)
{
    const struct survey *survey = walker->survey;
    if (S_ISDIR(parent->upper.st_mode) && layer_look(survey->upper, entry->path, &entry->upper) < 0)
        return -1;
    if (S_ISDIR(parent->lower.st_mode) && layer_look(survey->lower, entry->path, &entry->lower) < 0)
        return -1;
    /* Setuid and setgid are never applied. A host folder keeps the setgid bit that it has. */
    entry->upper.st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
    if (S_ISDIR(entry->upper.st_mode) && S_ISDIR(entry->lower.st_mode))
        entry->upper.st_mode |= entry->lower.st_mode & S_ISGID;
    entry->location = parent->location;
    if (parent->location == LOCATION_SAME &&
        run_start_precedes(walker->request->start, &parent->lower))
        entry->location = run_start_locate(walker->request->start, entry->path, &entry->lower);
    return 0;
}

static bool hides_lower(const struct path_pair *folder)
{
    return folder->opaque || !S_ISDIR(folder->upper.st_mode);
}

static bool is_staged(const struct survey_walk *walker, const char *name)
{
    if (after(name, walker->request->changes->staging_prefix))
        return true;
    return walker->resuming && equal(name, OLD_STAGING_NAME);
}

/* Notes the names that only the host has. Both lists are sorted. */
static void take_host_names(struct survey_walk *walker, struct open_folder *folder,
                            const strings *upper_names, const strings *host_names)
{
    size_t next = 0;
    each (name, *host_names) {
        while (next < upper_names->count && strcmp(upper_names->items[next], *name) < 0)
            next++;
        if (next < upper_names->count && equal(upper_names->items[next], *name))
            continue;
        if (is_staged(walker, *name))
            strings_add(walker->arena, &walker->survey->leftovers,
                        path_join(walker->arena, folder->entry.path, *name));
        else if (hides_lower(&folder->entry))
            *vec_push(walker->arena, &folder->names) = *name;
    }
}

/* Listing every host folder would make the cost follow the size of the workspace. */
static bool needs_host_names(const struct survey_walk *walker, const struct path_pair *folder)
{
    if (!S_ISDIR(folder->lower.st_mode))
        return false;
    return hides_lower(folder) || walker->resuming;
}

static int list_leftovers(struct survey_walk *walker, const struct path_pair *folder)
{
    strings names = {0};
    if (!walker->resuming)
        return 0;
    if (layer_list(walker->arena, walker->survey->lower, folder->path, &names) < 0)
        return omit_or_fail(walker, folder->path);
    each (name, names)
        if (after(*name, walker->request->changes->staging_prefix))
            strings_add(walker->arena, &walker->survey->leftovers,
                        path_join(walker->arena, folder->path, *name));
    return 0;
}

static int enter_folder(struct survey_walk *walker, const struct path_pair *entry)
{
    const struct survey *survey = walker->survey;
    strings upper_names = {0};
    strings host_names = {0};
    struct open_folder *folder = arena_alloc(walker->arena, sizeof *folder);
    if (!folder)
        return fail_memory(walker->err);
    *folder = (struct open_folder){.parent = walker->current,
                                   .entry = *entry,
                                   .changes_before = walker->survey->changes.count,
                                   .kept_before = walker->kept};
    walker->current = folder;
    if (entry->is_on_the_way) {
        folder->names = selection_names_in(walker->arena, &walker->request->selection, entry->path);
        return list_leftovers(walker, entry);
    }
    if (S_ISDIR(entry->upper.st_mode) &&
        layer_list(walker->arena, survey->upper, entry->path, &upper_names) < 0)
        return omit_or_fail(walker, entry->path);
    if (needs_host_names(walker, entry) &&
        layer_list(walker->arena, survey->lower, entry->path, &host_names) < 0)
        return omit_or_fail(walker, entry->path);
    take_host_names(walker, folder, &upper_names, &host_names);
    each (name, upper_names)
        *vec_push(walker->arena, &folder->names) = *name;
    return 0;
}

/* If the host swaps a folder during its visit, what was seen in it may belong to either one. */
static void distrust_contents(struct survey_walk *walker, const struct path_pair *folder)
{
    for (size_t i = folder->first_record; i < walker->survey->fresh.count; i++)
        walker->survey->fresh.items[i].fingerprint = FINGERPRINT_UNKNOWN;
    for (size_t i = folder->first_change; i < walker->survey->changes.count; i++)
        walker->survey->changes.items[i].conflict = true;
}

static int leave_folder(struct survey_walk *walker)
{
    const struct open_folder *folder = walker->current;
    const struct path_pair *entry = &folder->entry;
    struct stat now;
    walker->current = folder->parent;
    if (!entry->is_on_the_way && verdict_is_abandoned(walker, folder)) {
        walker->survey->changes.count = entry->first_change;
        if (walker->starts_run) {
            add_outdated(walker, entry);
            walker->kept--;
        }
    }
    if (!S_ISDIR(entry->lower.st_mode))
        return 0;
    if (layer_look(walker->survey->lower, entry->path, &now) < 0)
        return omit_or_fail(walker, entry->path);
    if (now.st_ino != entry->lower.st_ino)
        distrust_contents(walker, entry);
    if (!S_ISDIR(entry->upper.st_mode) && !entry->is_on_the_way)
        add_removal(walker, entry);
    return 0;
}

static int enter_upper_folder(struct survey_walk *walker, struct path_pair *entry)
{
    int opaque = layer_is_opaque(walker->survey->upper, entry->path);
    if (opaque < 0)
        return omit_or_fail(walker, entry->path);
    if (opaque)
        entry->opaque = true;
    return enter_folder(walker, entry);
}

/* Of a folder on the way to a selected path, only what that path needs is a change. */
static bool needs_comparing(const struct path_pair *entry)
{
    if (!entry->is_on_the_way)
        return true;
    return S_ISDIR(entry->upper.st_mode) != S_ISDIR(entry->lower.st_mode);
}

/* Returns whether the walk is done with the path. */
static bool judge_before_run(struct survey_walk *walker, const struct path_pair *entry)
{
    if (verdict_is_outdated(walker, entry)) {
        add_outdated(walker, entry);
        /* A folder stays for what is in it, and only takes the host's mode. */
        if (!S_ISDIR(entry->upper.st_mode))
            return true;
    } else if (verdict_is_contested(walker, entry)) {
        *vec_push(walker->arena, &walker->survey->contested) = entry->path;
    }
    walker->kept++;
    return false;
}

static struct path_pair new_pair(struct survey_walk *walker, const struct path_pair *parent,
                                 const char *name)
{
    const char *path = path_join(walker->arena, parent->path, name);
    struct path_pair entry = {.path = path,
                              .node = ledger_find(walker->request->ledger, path),
                              .opaque = parent->opaque,
                              .was_hidden = parent->was_hidden || node_hides_host(parent->node),
                              .first_record = walker->survey->fresh.count,
                              .first_change = walker->survey->changes.count,
                              .first_omission = walker->survey->omissions.count};
    if (parent->is_on_the_way)
        entry.is_on_the_way = !selection_covers(&walker->request->selection, path);
    return entry;
}

static int visit(struct survey_walk *walker, const struct path_pair *parent, const char *name)
{
    struct path_pair entry = new_pair(walker, parent, name);
    if (walker->arena->failed)
        return fail_memory(walker->err);
    if (strlen(entry.path) > LAYER_PATH_MAX) {
        omit(walker, entry.path, OMITTED_FOR_LENGTH);
        return 0;
    }
    if (after(name, walker->request->changes->staging_prefix)) {
        omit(walker, entry.path, "its name is reserved");
        return 0;
    }
    if (look_in_both(walker, parent, &entry) < 0)
        return omit_or_fail(walker, entry.path);
    /* A running command has just removed it, or it was selected and never was there. */
    bool hides_something = hides_lower(parent) && entry.lower.st_mode;
    if (!entry.upper.st_mode && !hides_something)
        return 0;
    if (verdict_is_hosts_addition(parent, &entry)) {
        if (walker->starts_run)
            add_outdated(walker, &entry);
        return 0;
    }
    entry.known = verdict_base(walker, &entry);
    if (walker->starts_run && judge_before_run(walker, &entry))
        return 0;
    if (needs_comparing(&entry) && compare_layers(walker, &entry))
        return enter_folder(walker, &entry);
    if (S_ISDIR(entry.upper.st_mode))
        return enter_upper_folder(walker, &entry);
    return 0;
}

static int visit_all(struct survey_walk *walker, const struct path_pair *top)
{
    int result = enter_folder(walker, top);
    while (result == 0 && walker->current) {
        struct open_folder *folder = walker->current;
        if (folder->visited == folder->names.count) {
            result = leave_folder(walker);
            continue;
        }
        const char *name = folder->names.items[folder->visited];
        folder->visited++;
        result = visit(walker, &folder->entry, name);
    }
    return result;
}

static int look_for_cut_apply(struct survey_walk *walker)
{
    struct stat marker;
    if (fstatat(walker->request->changes->lock, CHANGES_APPLYING, &marker, 0) == 0)
        walker->resuming = true;
    else if (errno != ENOENT)
        return -1;
    return 0;
}

int survey_walk_layers(struct survey_walk *walker)
{
    const struct survey_request *request = walker->request;
    const struct changes *changes = request->changes;
    struct survey *survey = walker->survey;
    struct path_pair top = {
        .path = "", .upper.st_mode = S_IFDIR, .is_on_the_way = request->selection.is_partial};
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    if (!changes->workspace)
        return 0;
    survey->upper = openat(changes->lock, request->is_frozen ? CHANGES_FROZEN : "upper", flags);
    if (survey->upper < 0) {
        if (errno == ENOENT)
            return 0;
        return fail_errno(walker->err, "cannot open %s/upper", changes->name);
    }
    const char *workspace = quote_word(walker->arena, changes->workspace);
    survey->lower = open(changes->workspace, flags);
    if (survey->lower < 0)
        return changes_fail_to_open_workspace(changes, walker->err);
    if (fstat(survey->lower, &top.lower) < 0)
        return fail_errno(walker->err, "cannot look at the workspace %s", workspace);
    if (look_for_cut_apply(walker) < 0)
        return fail_errno(walker->err, "cannot read the records in %s", changes->name);
    top.location = run_start_locate(walker->request->start, "", &top.lower);
    if (visit_all(walker, &top) < 0)
        return -1;
    if (walker->arena->failed)
        return fail_memory(walker->err);
    return 0;
}
