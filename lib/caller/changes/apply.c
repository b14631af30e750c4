/* Applies pending changes: judges them, asks, writes them to the workspace, and ends them. */
#include "caller/changes/apply_checks.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/held.h"
#include "caller/changes/review.h"
#include "caller/changes/uncommitted.h"
#include "caller/changes/writer.h"
#include "caller/history/after_apply.h"
#include "caller/history/catch_up.h"
#include "caller/history/frozen_layer.h"
#include "caller/history/later_times.h"
#include "caller/history/layers_access.h"
#include "caller/history/new_paths.h"
#include "common/base/file.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>

/* The caller's side of an `apply`. */
struct applicant {
    const char *const *paths;
    bool force;
    int review; /* Where to show the changes, if there is an `approve`. */
    sbx_approve *approve;
    sbx_confirm *confirm;
    sbx_progress *note;
    void *context;
};

static int show_and_ask(struct view *view, const struct applicant *applicant, sbx_error **err)
{
    if (!applicant->approve || !view->survey.changes.count)
        return 0;
    if (review_write(view, applicant->review, err) < 0)
        return -1;
    if (applicant->approve(applicant->context))
        return 0;
    return fail(err, ECANCELED, "nothing was applied");
}

static int ask_about(struct arena *arena, const char *path, const struct applicant *applicant,
                     sbx_error **err)
{
    /* A caller may compare the path, so it is whole, and quoted only as git would. */
    const char *quoted = quote_name(arena, path);
    if (arena->failed)
        return fail_memory(err);
    if (applicant->confirm && applicant->confirm(quoted, applicant->context))
        return 0;
    return fail(err, EPERM,
                "%s is protected, because the host runs or obeys it, so nothing was applied (read "
                "the diff, then use --yes)",
                quote_word(arena, path));
}

static int check_protected(struct survey *survey, const struct applicant *applicant,
                           sbx_error **err)
{
    each (change, survey->changes)
        if (change->is_protected && ask_about(&survey->arena, change->path, applicant, err) < 0)
            return -1;
    return 0;
}

static void tell_notes(struct survey *survey, const struct applicant *applicant)
{
    each (note, survey->notes)
        if (applicant->note)
            applicant->note(note_as_line(&survey->arena, note), applicant->context);
}

/* Returns 1 if it made the marker, and 0 if an `apply` that was cut short had left it. */
static int mark_applying(const struct changes *changes)
{
    if (mknodat(changes->lock, CHANGES_APPLYING, S_IFREG | 0600, 0) == 0)
        return 1;
    if (errno == EEXIST)
        return 0;
    if (!changes_out_of_room(errno))
        return -1;
    /* The disk is full. Renaming an idle mount point makes a marker that needs no room. */
    if (renameat(changes->lock, "merged", changes->lock, CHANGES_APPLYING) < 0)
        return -1;
    return 1;
}

static int write_changes(struct workspace_writer *writer, struct layers *layers, sbx_error **err)
{
    const struct changes *changes = writer->changes;
    int is_first = mark_applying(changes);
    if (is_first < 0)
        return fail_errno(err, "cannot write in %s", changes->name);
    if (writer_sweep(writer->survey, err) < 0)
        return -1;
    if (writer_stage(writer, err) < 0 || new_paths_prepare(layers, writer->survey, err) < 0) {
        /* If the workspace is as it was, commands may run again, say to remove a huge file. */
        bool is_restored = writer_unstage(writer) == 0;
        if (is_restored && is_first)
            (void)remove_tree(changes->lock, CHANGES_APPLYING);
        return -1;
    }
    if (writer_commit(writer, err) < 0) {
        (void)writer_unstage(writer);
        return fail_context(err, "stopped partway");
    }
    return 0;
}

static bool has_work(const struct changes *changes, const struct survey *survey)
{
    if (survey->upper < 0)
        return false;
    /* An earlier `apply` may have been killed with nothing left to do but its last flush. */
    return survey->changes.count || file_exists(changes->lock, CHANGES_APPLYING);
}

static int fail_for_omissions(struct survey *survey, const char *where, sbx_error **err)
{
    const struct omission *first = survey->omissions.items;
    return fail(
        err, EOPNOTSUPP, "applied all but %zu of the changes; %s was left out because %s (%s)",
        survey->omissions.count, quote_word(&survey->arena, first->path), first->reason, where);
}

/* What was left out may be the only copy of a file that the command moved there. */
static int keep_omissions(struct changes *changes, struct survey *survey, sbx_error **err)
{
    const char *kept = changes_set_aside(changes, err);
    if (!kept)
        return -1;
    const char *where =
        arena_printf(&survey->arena, "the command's files are kept in %s/%s", changes->name, kept);
    return fail_for_omissions(survey, where, err);
}

static void keep_only_applied(struct survey *survey)
{
    size_t count = 0;
    each (change, survey->changes)
        if (change->outcome == OUTCOME_APPLIED)
            survey->changes.items[count++] = *change;
    survey->changes.count = count;
}

/* One `apply` of a changes folder. */
struct application {
    const struct applicant *applicant;
    struct layers layers;
    struct frozen_layer frozen;
    struct run_start start;
    struct view view;
    bool has_moved_times;
};

static int open_and_freeze(struct application *application, const char *folder, sbx_error **err)
{
    struct layers *layers = &application->layers;
    struct view *view = &application->view;
    const struct applicant *applicant = application->applicant;
    if (changes_open(&view->changes, folder, err) < 0)
        return -1;
    if (selection_parse(&view->changes.arena, applicant->paths, view->changes.workspace,
                        &view->selection, err) < 0)
        return -1;
    if (apply_check_selection(&view->selection, err) < 0)
        return -1;
    if (layers_open(layers, folder, "apply", err) < 0)
        return -1;
    /* A stale copy of one of git's files would pass for the command's version. */
    bool is_resumed = file_exists(layers->changes.lock, CHANGES_APPLYING);
    if (layers->ledger.totals.copies && !is_resumed && catch_up(layers, NULL, NULL, err) < 0)
        return -1;
    if (run_start_load(&view->changes.arena, &layers->changes, &application->start) < 0)
        return fail_errno(err, "cannot read the records in %s", layers->changes.name);
    layers->step_to_apply = ledger_last_step(&layers->ledger);
    if (!layers->is_mounted && !applicant->approve)
        return 0;
    return frozen_layer_make(&application->frozen, layers, &view->selection, err);
}

static int judge(struct application *application, sbx_error **err)
{
    struct layers *layers = &application->layers;
    struct view *view = &application->view;
    struct survey *survey = &view->survey;
    struct survey_request request = {.changes = &layers->changes,
                                     .ledger = &layers->ledger,
                                     .start = &application->start,
                                     .selection = view->selection,
                                     .is_frozen = application->frozen.folder >= 0};
    if (view_survey(view, &request, err) < 0)
        return -1;
    each (path, application->frozen.too_long)
        *vec_push(&survey->arena, &survey->omissions) =
            (struct omission){*path, OMITTED_FOR_LENGTH};
    bool is_resumed = file_exists(layers->changes.lock, CHANGES_APPLYING);
    if (!is_resumed && survey_check_selection(survey, &view->selection, err) < 0)
        return -1;
    if (apply_check_survey(survey, application->applicant->force, err) < 0)
        return -1;
    return survey_mark_protected(survey, &layers->changes, err);
}

static bool has_git_changes(const struct survey *survey)
{
    each (change, survey->changes)
        if (git_folder_rest(change->path))
            return true;
    return false;
}

/*
 * The host may have changed during the question, and a conflict found only while writing would
 * leave half an `apply`. Call it before layers_update: the ledger must match the frozen copy.
 */
static int judge_again(struct application *application, sbx_error **err)
{
    struct survey *survey = &application->view.survey;
    cleanup_survey struct survey shown = *survey;
    *survey = (struct survey)SURVEY_NONE;
    if (judge(application, err) < 0)
        return -1;
    return apply_check_as_shown(survey, &shown, err);
}

/* Commands go on while a person reads and answers, if they cannot change what is taken. */
static int ask(struct application *application, sbx_error **err)
{
    struct layers *layers = &application->layers;
    bool lets_commands_run = application->frozen.folder >= 0;
    if (lets_commands_run)
        changes_unlock_edits(&layers->changes);
    if (show_and_ask(&application->view, application->applicant, err) < 0)
        return -1;
    if (check_protected(&application->view.survey, application->applicant, err) < 0)
        return -1;
    if (!lets_commands_run)
        return 0;
    if (layers_lock(layers, err) < 0)
        return -1;
    bool has_waited = application->applicant->approve && application->view.survey.changes.count;
    /* If a discard has removed the frozen copy, frozen_layer_check says so below. */
    if (has_waited && frozen_layer_exists(&application->frozen) &&
        judge_again(application, err) < 0)
        return -1;
    if (layers_update(layers, err) < 0)
        return -1;
    return frozen_layer_check(&application->frozen, layers,
                              has_git_changes(&application->view.survey), err);
}

static void note_addition(const struct workspace_writer *writer, const struct change *change)
{
    new_paths_check(writer->context, writer->survey, change);
}

static int write_all(struct application *application, sbx_error **err)
{
    struct layers *layers = &application->layers;
    struct survey *survey = &application->view.survey;
    struct workspace_writer writer = {.changes = &layers->changes,
                                      .survey = survey,
                                      .force = application->applicant->force,
                                      .added = note_addition,
                                      .context = layers};
    if (apply_check_locks(survey, err) < 0)
        return -1;
    if (uncommitted_keep(survey, &layers->changes, err) < 0)
        return -1;
    keep_only_applied(survey);
    if (has_work(&layers->changes, survey) && write_changes(&writer, layers, err) < 0)
        return fail_advice(err, "nothing is lost: mend that and apply again");
    application->has_moved_times = writer.has_moved_times;
    tell_notes(survey, application->applicant);
    return 0;
}

/* Whether all that the folder holds has been applied, and nothing uses it. */
static bool can_be_emptied(const struct application *application)
{
    const struct layers *layers = &application->layers;
    if (layers->is_mounted || application->view.selection.is_partial)
        return false;
    if (!changes_layer_is_empty(&layers->changes, LAYER_ROOT))
        return false;
    return application->frozen.folder < 0 || frozen_layer_is_current(&application->frozen, layers);
}

static int end_in_part(struct application *application, sbx_error **err)
{
    struct layers *layers = &application->layers;
    struct view *view = &application->view;
    const struct applicant *applicant = application->applicant;
    if (remove_tree(layers->changes.lock, CHANGES_APPLYING) < 0)
        return fail_errno(err, "cannot tidy %s", layers->changes.name);
    if (after_apply(layers, &view->survey, &view->selection, err) < 0)
        return fail_context(err, "the changes were applied");
    bool has_all =
        application->frozen.folder < 0 || frozen_layer_is_current(&application->frozen, layers);
    if (!has_all && application->has_moved_times &&
        later_times_move(layers, &application->frozen.time, err) < 0)
        return fail_context(err, "the changes were applied");
    if (!has_all && applicant->note)
        applicant->note("what commands have changed meanwhile is still pending",
                        applicant->context);
    if (view->survey.omissions.count)
        return fail_for_omissions(&view->survey, "it stays pending", err);
    if (has_all && !view->selection.is_partial)
        former_begin_anew(&layers->changes);
    return 0;
}

/* A copy that is made while commands write can be a state that the layer never had. */
static int fail_amid_commands(struct application *application, sbx_error **err)
{
    struct layers *layers = &application->layers;
    if (application->frozen.folder < 0 || !layers->is_mounted || layers_update(layers, NULL) < 0)
        return -1;
    if (frozen_layer_is_current(&application->frozen, layers))
        return -1;
    return fail_context(err, "commands were writing meanwhile, so first try again");
}

static int take_steps(struct application *application, const char *folder, sbx_error **err)
{
    struct survey *survey = &application->view.survey;
    if (open_and_freeze(application, folder, err) < 0 || judge(application, err) < 0)
        return fail_amid_commands(application, err);
    if (ask(application, err) < 0)
        return -1;
    if (write_all(application, err) < 0)
        return -1;
    if (!can_be_emptied(application))
        return end_in_part(application, err);
    if (survey->omissions.count)
        return keep_omissions(&application->layers.changes, survey, err);
    return changes_clear(&application->layers.changes, err);
}

static int apply_folder(const char *folder, const struct applicant *applicant, sbx_error **err)
{
    struct application application = {.applicant = applicant,
                                      .layers = LAYERS_NONE,
                                      .frozen = FROZEN_LAYER_NONE,
                                      .view = VIEW_NONE};
    int result = take_steps(&application, folder, err);
    if (result == 0)
        result = (int)smaller(application.view.survey.changes.count, INT_MAX);
    view_close(&application.view);
    frozen_layer_remove(&application.frozen, &application.layers);
    layers_close(&application.layers);
    return result;
}

/* A hook manager writes a dozen files, so there is one question for each protected folder. */
static int check_held(struct held *held, const struct applicant *applicant, sbx_error **err)
{
    each (file, held->files)
        if (file->has_changes && ask_about(&held->arena, file->name, applicant, err) < 0)
            return -1;
    return 0;
}

static int apply_held(struct held *held, const struct applicant *applicant, sbx_error **err)
{
    cleanup_view struct view view = VIEW_NONE;
    struct survey *survey = &view.survey;
    view.is_workspace = true;
    view.changes.workspace = held->store.workspace;
    if (held_select(held, applicant->paths, err) < 0)
        return -1;
    if (held_survey(held, survey, err) < 0)
        return -1;
    if (survey_check_selection(survey, &held->selection, err) < 0)
        return -1;
    if (!applicant->force && apply_check_conflicts(survey, err) < 0)
        return -1;
    if (show_and_ask(&view, applicant, err) < 0)
        return -1;
    if (check_held(held, applicant, err) < 0)
        return -1;
    if (held_apply(held, survey, err) < 0)
        return -1;
    tell_notes(survey, applicant);
    if (!survey->omissions.count)
        return (int)smaller(survey->changes.count, INT_MAX);
    const struct omission *first = survey->omissions.items;
    return fail(err, EOPNOTSUPP,
                "applied all but %zu of the changes; %s stays pending because %s (make that folder "
                "again, or use sbx-ctl discard)",
                survey->omissions.count, quote_word(&survey->arena, first->path), first->reason);
}

int sbx_changes_review_and_apply(const char *folder, const char *const paths[], unsigned flags,
                                 int fd, sbx_approve *approve, sbx_confirm *confirm,
                                 sbx_progress *note, void *context, sbx_error **err)
{
    struct applicant applicant = {paths,  flags & SBX_APPLY_FORCE, fd, approve, confirm, note,
                                  context};
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (is_workspace)
        return apply_held(&held, &applicant, err);
    return apply_folder(folder, &applicant, err);
}

int sbx_changes_apply_paths(const char *folder, const char *const paths[], unsigned flags,
                            sbx_confirm *confirm, sbx_progress *note, void *context,
                            sbx_error **err)
{
    return sbx_changes_review_and_apply(folder, paths, flags, -1, NULL, confirm, note, context,
                                        err);
}

int sbx_changes_apply_with_notes(const char *folder, unsigned flags, sbx_confirm *confirm,
                                 sbx_progress *note, void *context, sbx_error **err)
{
    return sbx_changes_apply_paths(folder, NULL, flags, confirm, note, context, err);
}

int sbx_changes_apply(const char *folder, unsigned flags, sbx_confirm *confirm, void *context,
                      sbx_error **err)
{
    return sbx_changes_apply_paths(folder, NULL, flags, confirm, NULL, context, err);
}
