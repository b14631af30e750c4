/* Finds and words the reasons for which changes cannot be applied. */
#include "caller/changes/apply_checks.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "common/base/path.h"
#include "common/base/quote.h"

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

int apply_check_locks(struct survey *survey, sbx_error **err)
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

int apply_check_conflicts(struct survey *survey, sbx_error **err)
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

int apply_check_survey(struct survey *survey, bool force, sbx_error **err)
{
    int result = check_refusals(survey, err);
    if (result == 0 && !force)
        result = apply_check_conflicts(survey, err);
    if (result == 0 && !force)
        result = check_disputes(survey, err);
    if (result < 0 && survey->misses_libgit)
        return fail_advice(err, "sbx merges git repositories only with libgit2, which is missing");
    return result;
}

/* The command's version is frozen, so only what depends on the host can differ. */
static bool is_as_shown(const struct change *change, const struct change *shown)
{
    if (!equal(change->path, shown->path) || change->conflict != shown->conflict)
        return false;
    if (!equal(text_or(change->contents, ""), text_or(shown->contents, "")))
        return false;
    if (change->before != shown->before || change->after != shown->after)
        return false;
    if (change->is_merged != shown->is_merged)
        return false;
    return change->outcome == shown->outcome && change->is_protected == shown->is_protected;
}

/* Both lists are in the order of the walk. What the host has now done itself is in `shown` only. */
static const struct change *first_unshown(const struct survey *survey, const struct survey *shown)
{
    size_t next = 0;
    each (change, survey->changes) {
        while (next < shown->changes.count && !is_as_shown(change, &shown->changes.items[next]))
            next++;
        if (next == shown->changes.count)
            return change;
        next++;
    }
    return NULL;
}

int apply_check_as_shown(struct survey *survey, const struct survey *shown, sbx_error **err)
{
    const struct change *change = first_unshown(survey, shown);
    if (!change)
        return 0;
    const char *name = quote_word(&survey->arena, change->path);
    if (git_folder_rest(change->path))
        name = "your repository";
    return fail(err, EEXIST,
                "%s has changed on the host since the review, so nothing was applied (apply again)",
                name);
}

static bool stands_alone(const char *inside)
{
    return !*inside || equal(inside, "/config") || path_within(inside, "/hooks") ||
           path_within(inside, "/info");
}

int apply_check_selection(const struct selection *selection, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    each (path, selection->paths) {
        const char *inside = git_folder_rest(*path);
        if (inside && !stands_alone(inside))
            return fail(err, EINVAL,
                        "%s depends on the rest of its repository (apply the whole .git)",
                        quote_word(&arena, *path));
    }
    return 0;
}
