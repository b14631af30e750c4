/* Firecracker's jail, as the keeper holds it. */
#pragma once

#include "keeper/tier_ops.h"

/* Starts Firecracker, and sends the bridge its link and its log. */
int jail_attach(const struct plan *plan, const struct limiter *limiter, struct init_process *init,
                sbx_error **err);
/* Ends the jail and all that runs in it. */
void jail_finish(struct init_process *init);
