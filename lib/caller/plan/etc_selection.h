/* Chooses what the default root shows of the host's /etc. */
#pragma once

#include "common/protect/snapshot.h"

struct etc_selection {
    snapshot files;
    struct witnesses witnesses; /* While they hold, the same would be chosen. */
};

/* It fails with errno. */
int etc_select(struct arena *arena, struct etc_selection *selection);
