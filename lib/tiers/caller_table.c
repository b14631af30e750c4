/* The table of tiers, for the caller. */
#include "caller/plan/tier.h"
#include "tiers/tier_names.h"

#define DECLARE(name) extern const struct tier name##_tier;
#define ROW(name) &name##_tier,

EACH_TIER(DECLARE)

const struct tier *const tier_table[] = {EACH_TIER(ROW) NULL};
