/* What the tiers with a kernel of their own take from the native one, to confine their monitor. */
#pragma once

#include "init/init.h"
#include "keeper/tier_ops.h"

extern const struct tier_ops native_ops;

/* What the first process of new namespaces runs. It does not return. */
typedef void first_process(const struct plan *plan, int channel);

/* In the keeper: makes the namespaces, starts `first` in them, and maps its identity. */
int namespaces_start(const struct plan *plan, const struct limiter *limiter,
                     struct init_process *init, first_process *first, sbx_error **err);

/* In that process: all of the set-up. */
setup_function setup_namespaces;
/* The same, but the process may still make namespaces and mount a /proc of its own. */
setup_function setup_nestable_namespaces;
