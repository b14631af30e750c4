/* What each tier can do, so that an option it lacks is refused in one place. */
#pragma once

#include "caller/policy/policy.h"
#include "common/plan/plan.h"

enum kernel { KERNEL_HOST, KERNEL_GVISOR, KERNEL_VM };

struct tier_traits {
    const char *name;         /* As the report spells it. */
    enum kernel kernel;       /* Whose calls a command makes. */
    bool shares_host;         /* It has no namespaces. */
    const char *const *lacks; /* The options that it cannot honour. */
};

extern const struct tier_traits tier_traits[];

int tier_check(const sbx_policy *policy, const struct settings *settings, unsigned landlock_abi,
               sbx_error **err);
/* Adds to plan->degraded what the tier cannot give on this kernel. */
void tier_shortfalls(struct arena *arena, struct plan *plan);
