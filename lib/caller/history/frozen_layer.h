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
    strings too_long;      /* The paths that it lacks. */
    struct timespec time;  /* When it was made, by the clock of file times. */
    uint32_t step;         /* The last before it was made. */
    size_t groups_in_step; /* How many of the ledger's groups had that number then. */
};

/* clang-format off */
#define FROZEN_LAYER_NONE {.folder = -1}
/* clang-format on */

/* It needs the edit lock. With no layer, it makes nothing. */
int frozen_layer_make(struct frozen_layer *frozen, const struct layers *layers,
                      const struct selection *selection, sbx_error **err);
void frozen_layer_remove(struct frozen_layer *frozen, const struct layers *layers);
/* False once a discard has removed this copy, even if a later apply has made another. */
bool frozen_layer_exists(const struct frozen_layer *frozen);

/*
 * Fails if what has happened since cannot stay pending on top of the copy: an undo, a discard or
 * another apply, or with `has_git` a command's work in a repository. It needs the edit lock.
 */
int frozen_layer_check(const struct frozen_layer *frozen, const struct layers *layers, bool has_git,
                       sbx_error **err);

static inline bool frozen_layer_is_current(const struct frozen_layer *frozen,
                                           const struct layers *layers)
{
    return frozen->step == ledger_last_step(&layers->ledger);
}
