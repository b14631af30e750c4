/* Copies an upper layer, with its whiteouts, opaque folders, modes and times. */
#pragma once

#include "caller/changes/selection.h"

struct layer_copy {
    int from, to; /* `to` is an empty folder. */
    struct selection selection;
    struct arena *arena;
    strings too_long; /* The paths that were left out for their length. */
};

/* Commands may run meanwhile. What they remove is left out. */
int layer_copy(struct layer_copy *copy, sbx_error **err);
