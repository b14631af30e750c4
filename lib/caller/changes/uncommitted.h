/* The command's uncommitted files that would be in the way of merging its commit. */
#pragma once

#include "caller/changes/survey.h"

/* Keeps them in the changes folder, where they outlast the changes. */
int uncommitted_keep(struct survey *survey, const struct changes *changes, sbx_error **err);
/* Adds the note with the command that copies them into the workspace, if there are any. */
void uncommitted_note(struct survey *survey, const struct changes *changes);
