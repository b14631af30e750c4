/*
 * A copy of the workspace's layer that commands cannot reach. `apply` judges, shows and writes
 * that, so no command can slip in anything else between the three.
 */
#pragma once

#include "caller/changes/selection.h"
#include "caller/history/layers.h"

struct frozen_layer {
    int folder; /* Open and locked, or -1 if there is no copy. */
    struct arena arena;
    strings too_long; /* The paths that it lacks. */
    uint32_t step;    /* The last before it was made. */
};

/* clang-format off */
#define FROZEN_LAYER_NONE {.folder = -1}
/* clang-format on */

/* It needs the edit lock. With no layer, it makes nothing. */
int frozen_layer_make(struct frozen_layer *frozen, const struct layers *layers,
                      const struct selection *selection, sbx_error **err);
void frozen_layer_remove(struct frozen_layer *frozen, const struct layers *layers);

static inline bool frozen_layer_is_current(const struct frozen_layer *frozen,
                                           const struct layers *layers)
{
    return frozen->step == ledger_last_step(&layers->ledger);
}
