/* sbx-ctl's verbs for pending changes and their steps. Each takes the folder first. */
#include "changes_elsewhere.h"
#include "common/base/units.h"
#include "verbs.h"

static const char *folder_of(const struct verb_arguments *arguments)
{
    return arguments->operands[1];
}

static const char *const *paths_of(const struct verb_arguments *arguments)
{
    return arguments->operands + 2;
}

int verb_diff(const struct verb_arguments *arguments, sbx_error **error)
{
    tell_of_changes_elsewhere(folder_of(arguments));
    const char *folder = folder_of(arguments);
    const char *const *paths = paths_of(arguments);
    /* A patch holds a command's bytes as they are, and a terminal would act on them. */
    if (!(arguments->flags & SUMMARY) && isatty(STDOUT_FILENO))
        return sbx_changes_write_review_of_paths(folder, paths, STDOUT_FILENO, error);
    if (!(arguments->flags & PATCH) && show(sbx_changes_summary_of_paths(folder, paths, error)) < 0)
        return -1;
    if (arguments->flags & SUMMARY)
        return 0;
    if (fflush(stdout) != 0)
        return -1;
    int missing = sbx_changes_write_patch_of_paths(folder, paths, STDOUT_FILENO, error);
    if (missing > 0)
        fprintf(stderr, "sbx-ctl: the patch leaves out %d change%s (its \"#\" lines say which)\n",
                missing, plural((uint64_t)missing));
    return missing;
}

/* It takes the whole line, so that the rest of a long one cannot answer the next question. */
static bool reads_yes(void)
{
    cleanup_free char *reply = NULL;
    size_t size = 0;
    if (getline(&reply, &size, stdin) < 0)
        return false;
    return *reply == 'y' || *reply == 'Y';
}

static bool approve(void *context)
{
    (void)context;
    fputs("sbx-ctl: apply what is shown above? [y/N] ", stderr);
    return reads_yes();
}

/* Asks whether a change to a protected file may be applied. */
static bool confirm(const char *path, void *context)
{
    const struct verb_arguments *arguments = context;
    if (arguments->flags & YES)
        return true;
    if (!isatty(STDIN_FILENO))
        return false;
    /*
     * A command chose the path, and its words could pose as part of the question, so it always
     * stands in quotes. The library has already quoted any path that holds a quote.
     */
    const char *quote = *path == '"' ? "" : "\"";
    fprintf(stderr, "sbx-ctl: the host runs or obeys %s%s%s. Apply the change to it? [y/N] ", quote,
            path, quote);
    return reads_yes();
}

int verb_apply(const struct verb_arguments *arguments, sbx_error **error)
{
    tell_of_changes_elsewhere(folder_of(arguments));
    unsigned flags = 0;
    if (arguments->flags & FORCE)
        flags |= SBX_APPLY_FORCE;
    bool has_person = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    bool asks = has_person && !(arguments->flags & YES);
    int count = sbx_changes_review_and_apply(folder_of(arguments), paths_of(arguments), flags,
                                             STDOUT_FILENO, asks ? approve : NULL, confirm,
                                             show_progress, (void *)arguments, error);
    if (count < 0)
        return -1;
    return printf("Applied %d change%s.\n", count, plural((uint64_t)count));
}

int verb_discard(const struct verb_arguments *arguments, sbx_error **error)
{
    tell_of_changes_elsewhere(folder_of(arguments));
    return sbx_changes_discard_paths(folder_of(arguments), paths_of(arguments), error);
}

int verb_log(const struct verb_arguments *arguments, sbx_error **error)
{
    tell_of_changes_elsewhere(folder_of(arguments));
    return show(sbx_changes_log(folder_of(arguments), error));
}

int verb_undo(const struct verb_arguments *arguments, sbx_error **error)
{
    const char *word = arguments->operands[2];
    uint64_t step = 0;
    if (word && (!parse_count(word, UINT32_MAX, &step) || step == 0)) {
        fprintf(stderr, "sbx-ctl: %s is no step (give a number from sbx-ctl log)\n", word);
        return -1;
    }
    return show(sbx_changes_undo(folder_of(arguments), (unsigned)step, error));
}

int verb_fork(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_changes_fork(folder_of(arguments), arguments->operands[2], error);
}
