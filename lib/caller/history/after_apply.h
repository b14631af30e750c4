/* Ends the changes that an `apply` has taken, where the folder cannot simply be emptied. */
#pragma once

#include "caller/changes/survey.h"
#include "caller/history/layers.h"

/*
 * Each selected path shows the host's version from now on, unless a command has changed it since
 * the survey's layer was frozen.
 */
int after_apply(struct layers *layers, const struct survey *survey,
                const struct selection *selection, sbx_error **err);
