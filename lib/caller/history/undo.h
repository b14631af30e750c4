/* Goes back to before a step. */
#pragma once

#include "caller/history/layers.h"

/* With 0, it is the last. It needs a ledger that is up to date. Returns what to tell the user. */
char *undo_step(struct layers *layers, unsigned step, sbx_error **err);
