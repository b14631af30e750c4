/* What stops an `apply` before it has touched anything. */
#pragma once

#include "caller/changes/survey.h"

/* For a changes folder: conflicts of every kind, or with `force` those that it cannot override. */
int apply_check_survey(struct survey *survey, bool force, sbx_error **err);
/* Only the paths that the host has changed too. */
int apply_check_conflicts(struct survey *survey, sbx_error **err);
/* The locks that the host's git holds at this moment. */
int apply_check_locks(struct survey *survey, sbx_error **err);
/* Refuses a part of a repository, which could name a commit that the host then lacks. */
int apply_check_selection(const struct selection *selection, sbx_error **err);
/* Fails unless a second survey of the same layer has only changes that a person was shown. */
int apply_check_as_shown(struct survey *survey, const struct survey *shown, sbx_error **err);
