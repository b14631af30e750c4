/* What the keeper keeps of its caller's rights while commands run. */
#pragma once

#include "keeper/tier_ops.h"

/* Drops every capability that the rest of the keeper's life does not need, and loads its filter. */
int keeper_give_up_rights(const struct plan *plan, const struct tier_ops *tier, sbx_error **err);
