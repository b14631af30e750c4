/* Pending changes, opened for the summary, the patch or the review. */
#pragma once

#include "caller/changes/survey.h"
#include "common/git/libgit.h"

struct view {
    struct changes changes;
    struct ledger ledger;
    struct selection selection;
    struct survey survey;
    struct libgit git;
    bool is_workspace; /* The changes are those of held.h, and `changes` has only `workspace`. */
};

/* clang-format off */
#define VIEW_NONE {.changes = CHANGES_NONE, .ledger = LEDGER_NONE, .survey = SURVEY_NONE}
/* clang-format on */

/*
 * Surveys a workspace, or a changes folder without its lock. `paths` is as for selection_parse.
 * Close the view even if this fails.
 */
int view_open(struct view *view, const char *folder, const char *const paths[], sbx_error **err);
/* Surveys an open changes folder, and works out what `apply` would merge. */
int view_survey(struct view *view, const struct survey_request *request, sbx_error **err);
int view_mark_protected(struct view *view, sbx_error **err);
void view_close(struct view *view);

#define cleanup_view __attribute__((cleanup(view_close)))

/* Both versions of a changed file or link. */
struct versions {
    struct buf before, after;
};

/* Returns 1 and sets *why_not if the versions are too large or may not be read. */
int view_read(struct view *view, const struct change *change, struct versions *versions,
              const char **why_not, sbx_error **err);
void versions_free(struct versions *versions);

#define cleanup_versions __attribute__((cleanup(versions_free)))

/* Whether git takes the path for a part of a repository, and so refuses a patch to it. */
bool view_in_repository(const char *path);
