/*
 * Keeps the paths that an `apply` adds to the host from changing what commands see.
 *
 * A command may have removed such a path since the survey's layer was frozen. It must not come
 * back, and becomes a pending removal. And a process that stands in a new folder would never see
 * the host's behind it, so each becomes opaque: then sbx knows to copy the host's saves in.
 */
#pragma once

#include "caller/changes/survey.h"
#include "caller/history/layers.h"

/* Just before the host gets the first. */
int new_paths_prepare(struct layers *layers, const struct survey *survey, sbx_error **err);
/* As soon as it has got this one. */
void new_paths_check(struct layers *layers, const struct survey *survey,
                     const struct change *change);
/* When it has all. The records go to the ledger's open group. */
int new_paths_settle(struct layers *layers, const struct survey *survey, sbx_error **err);
