/* The places of the host that no hint may lead to. */
#pragma once

#include "caller/plan/resolved_policy.h"

/* Absolute paths, in which a component may be a glob. Making the list looks at none of them. */
strings stores_list(struct arena *arena, const struct resolved_policy *resolved);
