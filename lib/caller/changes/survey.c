/* Makes a survey, or stores the records that later surveys compare with. */
#include "caller/changes/survey.h"

#include "caller/changes/former.h"
#include "caller/changes/outdated.h"
#include "caller/changes/survey_walk.h"
#include "common/base/file.h"
#include "common/base/sha256.h"

void survey_free(struct survey *survey)
{
    fd_close(&survey->upper);
    fd_close(&survey->lower);
    arena_free(&survey->arena);
}

int survey_make(struct survey *survey, const struct changes *changes, sbx_error **err)
{
    *survey = (struct survey)SURVEY_NONE;
    struct survey_walk walker = {
        .survey = survey, .arena = &survey->arena, .changes = changes, .err = err};
    return survey_walk_layers(&walker);
}

bool survey_follows_removal(const struct survey *survey, size_t index)
{
    const struct change *changes = survey->changes.items;
    return index > 0 && equal(changes[index - 1].path, changes[index].path);
}

const char *survey_git_folder(const char *path)
{
    const char *last = NULL;
    for (const char *at = strstr(path, ".git"); at; at = strstr(at + 1, ".git")) {
        const char *rest = after(at, ".git");
        bool starts_name = at == path || at[-1] == '/';
        if (starts_name && (*rest == '/' || !*rest))
            last = rest;
    }
    return last;
}

/* The records are struck out last. Any that a kill leaves behind are struck out by the next run. */
static int drop_outdated(struct survey_walk *walker)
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
    struct survey_walk walker = {.survey = &survey,
                                 .arena = &survey.arena,
                                 .changes = changes,
                                 .recording = true,
                                 .ends_run = moment == SURVEY_AFTER_RUN,
                                 .starts_run = moment == SURVEY_BEFORE_RUN,
                                 .err = err};
    if (survey_walk_layers(&walker) < 0)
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
    if (file_replace(changes->lock, CHANGES_BASE, text.data, text.length, 0600) == 0) {
        if (walker.ends_run)
            former_keep(changes, survey.lower, &walker.fresh);
        return 0;
    }
    if (changes_out_of_room(errno))
        return 1;
    return fail_errno(err, "cannot write %s/" CHANGES_BASE, changes->name);
}
