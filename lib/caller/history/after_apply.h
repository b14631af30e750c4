/* Ends the changes that an `apply` has taken, where the folder cannot simply be emptied. */
#pragma once

#include "caller/changes/survey.h"
#include "caller/history/layers.h"

/*
 * Just before the host gets the survey's new paths. A process that stands in a new folder would
 * never see the host's behind it, so each becomes opaque: then sbx knows to copy the host's saves
 * in. Those that commands have removed since the survey's layer was frozen are hidden.
 */
int before_apply(struct layers *layers, const struct survey *survey, sbx_error **err);
/* The same for one new path, which the host has just got: a command may have removed it since. */
void during_apply(struct layers *layers, const struct survey *survey, const struct change *change);
/*
 * Each selected path shows the host's version from now on, unless a command has changed it since
 * the survey's layer was frozen.
 */
int after_apply(struct layers *layers, const struct survey *survey,
                const struct selection *selection, sbx_error **err);
