/* Puts the layers' differences into the ledger, with the host's versions and copies of the bytes.
 */
#include "caller/history/step_record.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/survey.h"
#include "caller/history/history_bounds.h"
#include "caller/history/kept_contents.h"
#include "caller/history/real_change.h"

/* As for digests, so that rewriting a large tree stays quick. */
#define FORMER_TEXTS_MAX (64 * MIB)

struct recording {
    struct layers *layers;
    struct arena *arena;
    difference_list differences;
    uint64_t change_count;
    strings first_written; /* The files that had no pending change before. */
    struct recorded_step *step;
};

/* A folder that has only another mode or size hides nothing new, and is surveyed as a way only. */
static bool needs_survey(const struct ledger *ledger, const struct layer_difference *difference)
{
    const struct ledger_node *node = ledger_find(ledger, difference->path);
    struct layer_entry known = node_entry(node);
    if (layer_kind_of(difference->path) != LAYER_WORKSPACE || !difference->entry.mode)
        return false;
    bool stays_a_folder = S_ISDIR(known.mode) && S_ISDIR(difference->entry.mode);
    bool keeps_opacity = (known.flags & ENTRY_OPAQUE) == (difference->entry.flags & ENTRY_OPAQUE);
    return !stays_a_folder || !keeps_opacity || !node_base(node);
}

static int survey_differences(const struct recording *recording, struct survey *survey,
                              sbx_error **err)
{
    struct layers *layers = recording->layers;
    struct run_start start;
    strings paths = {0};
    each (difference, recording->differences)
        if (needs_survey(&layers->ledger, difference))
            *vec_push(recording->arena, &paths) = difference->path;
    if (!paths.count)
        return 0;
    if (run_start_load(recording->arena, &layers->changes, &start) < 0)
        return fail_errno(err, "cannot read the records in %s", layers->changes.name);
    struct survey_request request = {.purpose = SURVEY_AFTER_COMMAND,
                                     .changes = &layers->changes,
                                     .ledger = &layers->ledger,
                                     .start = &start,
                                     .selection = selection_of(paths)};
    return survey_make(survey, &request, err);
}

static bool needs_keeping(const struct layer_entry *entry)
{
    return entry_has_contents(entry) && !(entry->flags & (ENTRY_KEPT | ENTRY_COPY));
}

/* A sparse file takes less than its size. */
static uint64_t cost_to_keep(const struct layer_entry *entry)
{
    return smaller(entry->size, larger(entry->disk_bytes, PATH_MAX));
}

/* Whether an errno says that a process has just replaced the file. The next step has that. */
static bool was_just_replaced(int code)
{
    bool is_another_kind = code == ELOOP || code == EINVAL || code == ENXIO;
    return code == ENOENT || code == ENOTDIR || is_another_kind;
}

static int keep_contents(struct recording *recording, uint64_t room, sbx_error **err)
{
    each (difference, recording->differences) {
        struct layer_entry *entry = &difference->entry;
        if (!needs_keeping(entry))
            continue;
        if (cost_to_keep(entry) > room) {
            recording->step->unkept++;
            continue;
        }
        if (contents_keep(recording->layers, difference->path, entry) == 0) {
            room -= cost_to_keep(entry);
        } else if (changes_out_of_room(errno) || errno == EFBIG) {
            recording->step->unkept++;
        } else if (!was_just_replaced(errno)) {
            return layers_fail_on("keep a copy of", difference->path, err);
        }
    }
    return 0;
}

static uint64_t cost_of_all(const struct recording *recording)
{
    uint64_t cost = 0;
    each (difference, recording->differences)
        if (entry_has_contents(&difference->entry))
            cost += cost_to_keep(&difference->entry);
    return cost;
}

/* A base with no entry matters only for a file of the host's that a folder above it hides. */
static void forget_unneeded_bases(struct ledger *ledger, const char *path)
{
    struct ledger_node *top = ledger_find(ledger, path);
    each_node (node, top) {
        const char *base = node_base(node);
        if (!base || node_entry(node).mode)
            continue;
        if (equal(base, FINGERPRINT_NOTHING) || !ledger_is_hidden(ledger, node->path))
            ledger_set_base(ledger, node->path, NULL);
    }
}

static void keep_former_texts(const struct recording *recording)
{
    const struct layers *layers = recording->layers;
    uint64_t kept = 0;
    each (difference, recording->differences) {
        const char *base = node_base(ledger_find(&layers->ledger, difference->path));
        if (!base || !S_ISREG(difference->entry.mode) || git_folder_rest(difference->path))
            continue;
        if (!S_ISREG(fingerprint_type(base)) || kept > FORMER_TEXTS_MAX)
            continue;
        kept += smaller(fingerprint_size(base), FORMER_TEXT_MAX) + 4 * KIB;
        former_keep_text(&layers->changes, layers->of[LAYER_WORKSPACE].lower, difference->path,
                         base);
    }
}

static void enter_in_ledger(struct recording *recording, const struct survey *survey,
                            bool looked_everywhere)
{
    struct ledger *ledger = &recording->layers->ledger;
    strings emptied = {0};
    each (difference, recording->differences) {
        ledger_set_entry(ledger, difference->path, difference->entry);
        if (!difference->entry.mode)
            *vec_push(recording->arena, &emptied) = difference->path;
    }
    each (record, survey->fresh) {
        /* It went with a folder that was removed whole. */
        if (!node_entry(ledger_find(ledger, record->path)).mode)
            recording->change_count++;
        ledger_set_base(ledger, record->path, record->fingerprint);
    }
    struct selection tops = selection_of(emptied);
    each (path, tops.paths)
        forget_unneeded_bases(ledger, *path);
    if (looked_everywhere)
        forget_unneeded_bases(ledger, layer_top(LAYER_WORKSPACE));
}

/* Overlayfs copies up only the name that was written, so a file's other hard links miss it. */
static void find_linked_file(struct recording *recording)
{
    const struct layers *layers = recording->layers;
    each (path, recording->first_written) {
        const char *base = node_base(ledger_find(&layers->ledger, *path));
        struct stat host;
        if (!base || !S_ISREG(fingerprint_type(base)) || git_folder_rest(*path))
            continue;
        if (layer_look(layers->of[LAYER_WORKSPACE].lower, *path, &host) < 0 || host.st_nlink < 2)
            continue;
        snprintf(recording->step->linked_file, sizeof recording->step->linked_file, "%s", *path);
        return;
    }
}

static void count_changes(struct recording *recording)
{
    each (difference, recording->differences) {
        if (!is_real_change(recording->layers, difference))
            continue;
        recording->change_count++;
        const struct ledger_node *node = ledger_find(&recording->layers->ledger, difference->path);
        if (S_ISREG(difference->entry.mode) && !node_base(node))
            *vec_push(recording->arena, &recording->first_written) = difference->path;
    }
}

static int record_differences(struct recording *recording, const char *label, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    struct layers *layers = recording->layers;
    bool looked_everywhere = layers->ledger.may_lag;
    uint64_t room = history_make_room(layers, cost_of_all(recording));
    if (survey_differences(recording, &survey, err) < 0)
        return -1;
    count_changes(recording);
    if (keep_contents(recording, room, err) < 0)
        return -1;
    bool is_step = recording->change_count > 0;
    enter_in_ledger(recording, &survey, looked_everywhere);
    if (recording->arena->failed)
        return fail_memory(err);
    if (layers_commit(layers, is_step ? GROUP_COMMAND : GROUP_ADJUSTMENT, is_step ? label : "",
                      recording->change_count, err) < 0)
        return -1;
    if (is_step)
        recording->step->number = ledger_last_step(&layers->ledger);
    former_keep(&layers->changes, survey.lower, &survey.fresh);
    keep_former_texts(recording);
    find_linked_file(recording);
    return 0;
}

/* Whether the ledger needs a group even with no difference. */
static bool owes_a_group(const struct ledger *ledger)
{
    if (ledger->open || ledger->unsaved.length)
        return true;
    return ledger->newest && ledger->newest->kind == GROUP_EDITING;
}

int step_record(struct layers *layers, const char *label, struct recorded_step *step,
                sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct recorded_step unused;
    struct recording recording = {.layers = layers, .arena = &arena, .step = step ? step : &unused};
    *recording.step = (struct recorded_step){0};
    int result = layer_scan(layers, &arena, &recording.differences, err);
    bool has_work = recording.differences.count || owes_a_group(&layers->ledger);
    if (result == 0 && has_work)
        result = record_differences(&recording, label, err);
    /* What the watch has said is used up. */
    layers->ledger.may_lag = result < 0;
    recording.step->is_unsaved = layers->ledger.unsaved.length > 0;
    if (result == 0 && has_work)
        history_trim(layers);
    return result;
}
