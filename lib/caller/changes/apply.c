/* Ends pending changes: decides whether they may be applied and applies them, or drops them. */
#include "caller/changes/held.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_merge.h"
#include "caller/changes/uncommitted.h"
#include "caller/changes/writer.h"
#include "common/base/file.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>

enum { CONFLICTS_NAMED = 5 };

static int check_refusals(struct survey *survey, sbx_error **err)
{
    each (change, survey->changes)
        if (change->refusal)
            return fail(err, EEXIST,
                        "conflict: %s cannot be applied, because %s, so nothing was (--force would "
                        "lose commits; take the files with sbx-ctl diff --patch and git apply)",
                        quote_word(&survey->arena, change->path), change->refusal);
    return 0;
}

static int check_disputes(struct survey *survey, sbx_error **err)
{
    each (change, survey->changes)
        if (change->dispute)
            return fail(err, EEXIST, "conflict: %s %s (nothing was applied; see sbx-ctl diff)",
                        quote_word(&survey->arena, change->path), change->dispute);
    return 0;
}

static int check_locks(struct survey *survey, sbx_error **err)
{
    each (path, survey->locks) {
        struct stat lock;
        if (layer_look(survey->lower, *path, &lock) == 0 && lock.st_mode)
            return fail(err, EBUSY,
                        "%s exists, so nothing was applied (let your git command end, or remove "
                        "the file if none runs)",
                        quote_word(&survey->arena, *path));
    }
    return 0;
}

static int check_conflicts(struct survey *survey, sbx_error **err)
{
    cleanup_buf struct buf names = {0};
    const char *previous = NULL;
    size_t count = 0;
    each (change, survey->changes) {
        if (change->dispute)
            continue;
        /* A change of type is two changes to one path. */
        if (!change->conflict || equal(previous, change->path))
            continue;
        previous = change->path;
        count++;
        if (count > CONFLICTS_NAMED)
            continue;
        if (count > 1)
            buf_puts(&names, ", ");
        buf_puts(&names, quote_word(&survey->arena, change->path));
    }
    if (!count)
        return 0;
    if (count > CONFLICTS_NAMED)
        buf_puts(&names, " and more");
    return fail(err, EEXIST,
                "conflict: %s changed on the host meanwhile, so nothing was applied (see "
                "sbx-ctl diff; --force overwrites or removes yours)",
                buf_text(&names));
}

/* The caller's side of an `apply`. */
struct applicant {
    bool force;
    sbx_confirm *confirm;
    sbx_progress *note;
    void *context;
};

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

static int write_changes(struct workspace_writer *writer, sbx_error **err)
{
    const struct changes *changes = writer->changes;
    int is_first = mark_applying(changes);
    if (is_first < 0)
        return fail_errno(err, "cannot write in %s", changes->name);
    if (writer_sweep(writer->survey, err) < 0)
        return -1;
    if (writer_stage(writer, err) < 0) {
        /* If the workspace is as it was, commands may run again, say to remove a huge file. */
        bool is_restored = writer_unstage(writer) == 0;
        if (is_restored && is_first)
            (void)remove_tree(changes->lock, CHANGES_APPLYING);
        return -1;
    }
    if (writer_commit(writer, err) < 0) {
        (void)writer_unstage(writer);
        return -1;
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

/* What was left out may be the only copy of a file that the command moved there. */
static int keep_omissions(struct changes *changes, struct survey *survey, sbx_error **err)
{
    const struct omission *first = survey->omissions.items;
    const char *kept = changes_set_aside(changes, err);
    if (!kept)
        return -1;
    return fail(err, EOPNOTSUPP,
                "applied all but %zu of the changes; %s was left out because %s (the command's "
                "files are kept in %s/%s)",
                survey->omissions.count, quote_word(&survey->arena, first->path), first->reason,
                changes->name, kept);
}

static int judge(struct survey *survey, const struct changes *changes, bool force, sbx_error **err)
{
    struct libgit git = {0};
    int result = repo_merge_all(survey, changes, &git, err);
    libgit_close(&git);
    if (result == 0)
        result = check_refusals(survey, err);
    if (result == 0 && !force)
        result = check_conflicts(survey, err);
    if (result == 0 && !force)
        result = check_disputes(survey, err);
    if (result < 0 && survey->misses_libgit)
        return fail_advice(err, "sbx merges git repositories only with libgit2, which is missing");
    return result;
}

static void keep_only_applied(struct survey *survey)
{
    size_t count = 0;
    each (change, survey->changes)
        if (change->outcome == OUTCOME_APPLIED)
            survey->changes.items[count++] = *change;
    survey->changes.count = count;
}

static int apply_folder(const char *folder, const struct applicant *applicant, sbx_error **err)
{
    cleanup_changes struct changes changes = {.lock = -1};
    cleanup_survey struct survey survey = SURVEY_NONE;
    struct workspace_writer writer = {
        .changes = &changes, .survey = &survey, .force = applicant->force};
    if (changes_open(&changes, folder, CHANGES_OWN, err) < 0)
        return -1;
    /* A run that was killed has not made its records. */
    if (changes_end_run(&changes, err) < 0)
        return -1;
    if (survey_make(&survey, &changes, err) < 0)
        return -1;
    if (judge(&survey, &changes, writer.force, err) < 0)
        return -1;
    if (survey_mark_protected(&survey, &changes, err) < 0)
        return -1;
    if (check_protected(&survey, applicant, err) < 0)
        return -1;
    if (check_locks(&survey, err) < 0)
        return -1;
    if (uncommitted_keep(&survey, &changes, err) < 0)
        return -1;
    keep_only_applied(&survey);
    if (has_work(&changes, &survey) && write_changes(&writer, err) < 0)
        return fail_advice(err, "nothing is lost: mend that and apply again");
    tell_notes(&survey, applicant);
    if (survey.omissions.count)
        return keep_omissions(&changes, &survey, err);
    if (changes_clear(&changes, err) < 0)
        return -1;
    return (int)smaller(survey.changes.count, INT_MAX);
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
    cleanup_survey struct survey survey = SURVEY_NONE;
    if (held_survey(held, &survey, err) < 0)
        return -1;
    if (!applicant->force && check_conflicts(&survey, err) < 0)
        return -1;
    if (check_held(held, applicant, err) < 0)
        return -1;
    if (held_apply(held, &survey, err) < 0)
        return -1;
    tell_notes(&survey, applicant);
    if (!survey.omissions.count)
        return (int)smaller(survey.changes.count, INT_MAX);
    const struct omission *first = survey.omissions.items;
    return fail(err, EOPNOTSUPP,
                "applied all but %zu of the changes; %s stays pending because %s (make that folder "
                "again, or use sbx-ctl discard)",
                survey.omissions.count, quote_word(&survey.arena, first->path), first->reason);
}

int sbx_changes_apply_with_notes(const char *folder, unsigned flags, sbx_confirm *confirm,
                                 sbx_progress *note, void *context, sbx_error **err)
{
    struct applicant applicant = {flags & SBX_APPLY_FORCE, confirm, note, context};
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (is_workspace)
        return apply_held(&held, &applicant, err);
    return apply_folder(folder, &applicant, err);
}

int sbx_changes_apply(const char *folder, unsigned flags, sbx_confirm *confirm, void *context,
                      sbx_error **err)
{
    return sbx_changes_apply_with_notes(folder, flags, confirm, NULL, context, err);
}

/* Removes from the workspace what an `apply` that was cut short has staged there. */
static int remove_leftovers(const struct changes *changes, sbx_error **err)
{
    cleanup_survey struct survey survey = SURVEY_NONE;
    if (!file_exists(changes->lock, CHANGES_APPLYING))
        return 0;
    /* Discarding must work even when the workspace is gone, so the survey may fail. */
    if (survey_make(&survey, changes, NULL) < 0)
        return 0;
    return writer_sweep(&survey, err);
}

int sbx_changes_discard(const char *folder, sbx_error **err)
{
    cleanup_changes struct changes changes = {.lock = -1};
    cleanup_held struct held held;
    int is_workspace = held_open(&held, folder, err);
    if (is_workspace < 0)
        return -1;
    if (is_workspace)
        return held_discard(&held, err);
    if (changes_open(&changes, folder, CHANGES_OWN, err) < 0)
        return -1;
    if (remove_leftovers(&changes, err) < 0)
        return -1;
    return changes_clear(&changes, err);
}
