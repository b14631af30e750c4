/* Makes a survey, and answers questions about one. */
#include "caller/changes/survey.h"

#include "caller/changes/survey_walk.h"
#include "common/base/path.h"
#include "common/base/sha256.h"

void survey_free(struct survey *survey)
{
    fd_close(&survey->upper);
    fd_close(&survey->lower);
    arena_free(&survey->arena);
}

int survey_make(struct survey *survey, const struct survey_request *request, sbx_error **err)
{
    *survey = (struct survey)SURVEY_NONE;
    survey->ledger = request->ledger;
    struct survey_walk walker = {.survey = survey,
                                 .arena = &survey->arena,
                                 .request = request,
                                 .recording = request->purpose != SURVEY_CHANGES,
                                 .starts_run = request->purpose == SURVEY_BEFORE_COMMAND,
                                 .err = err};
    if (survey_walk_layers(&walker) < 0)
        return -1;
    if (walker.digested > 0)
        return sha256_load(err);
    return 0;
}

static bool has_change_within(const struct survey *survey, const char *path)
{
    each (change, survey->changes)
        if (path_within(change->path, path))
            return true;
    each (omission, survey->omissions)
        if (path_within(omission->path, path))
            return true;
    return false;
}

int survey_check_selection(const struct survey *survey, const struct selection *selection,
                           sbx_error **err)
{
    each (path, selection->paths)
        if (!has_change_within(survey, *path))
            return selection_fail_unmatched(*path, err);
    return 0;
}

bool survey_follows_removal(const struct survey *survey, size_t index)
{
    const struct change *changes = survey->changes.items;
    return index > 0 && equal(changes[index - 1].path, changes[index].path);
}
