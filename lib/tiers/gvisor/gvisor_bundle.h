/* A plan as the configuration of an OCI bundle for gVisor. */
#pragma once

#include "common/plan/plan.h"

/* The guest server's argument under gVisor, where the link is its standard input. */
#define GVISOR_GUEST_ARGUMENT "stdio"

/* The text of config.json. */
const char *gvisor_bundle(struct arena *arena, const struct plan *plan);
