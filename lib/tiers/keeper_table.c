/* The table of tiers, for a keeper on the host. */
#include "keeper/tier_ops.h"
#include "tiers/tier_names.h"

#define DECLARE(name) extern const struct tier_ops name##_ops;
#define ROW(name) &name##_ops,

EACH_TIER(DECLARE)

const struct tier_ops *tier_on_host(const struct plan *plan)
{
    static const struct tier_ops *const table[] = {EACH_TIER(ROW)};
    return table[plan->tier];
}
