/* Ends the changes that an `apply` has taken, where the folder cannot simply be emptied. */
#pragma once

#include "caller/changes/survey.h"
#include "caller/history/layers.h"

/*
 * Before the host gets the survey's new folders. A process that stands in one would never see the
 * host's folder behind it, so each becomes opaque: then sbx knows to copy the host's saves in.
 */
int before_apply(struct layers *layers, const struct survey *survey, sbx_error **err);
/*
 * Each selected path shows the host's version from now on, unless a command has changed it since
 * the survey's layer was frozen.
 */
int after_apply(struct layers *layers, const struct survey *survey,
                const struct selection *selection, sbx_error **err);
