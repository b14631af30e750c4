/* The places of the host that sbx never shows or suggests of its own accord. */
#pragma once

#include "caller/plan/resolved_policy.h"

/* Absolute paths, in which a component may be a glob. Making the list looks at none of them. */
strings secret_stores_list(struct arena *arena, const struct resolved_policy *resolved);
/* The same, and the system's own folders. No hint may lead to any of them. */
strings sensitive_paths_list(struct arena *arena, const struct resolved_policy *resolved);
