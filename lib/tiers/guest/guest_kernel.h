/* A guest kernel, as the guest server sees it. Each tier that has one defines it in its folder. */
#pragma once

#include "keeper/tier_ops.h"
#include "tiers/guest/link.h"

/* `complete_plan` and `shut_down` may be NULL. */
struct guest_kernel {
    const char *argument; /* The guest server's last argument, by which the monitor names it. */
    size_t write_max; /* The most bytes that the link takes in one write, or 0 for any number. */
    /* Readies the guest. Returns the link to the host, or -1. */
    int (*boot)(sbx_error **err);
    /* Takes what the host's greeting brings, and adds to the plan what only the guest knows. */
    int (*complete_plan)(const struct link_hello *hello, struct arena *arena, struct plan *plan,
                         sbx_error **err);
    /* Ends the guest, where the end of process 1 would not do that cleanly. */
    void (*shut_down)(void);
    /* For the keeper in the guest. */
    tier_finder *find_tier;
};

/* The kernel with this argument, or NULL. */
const struct guest_kernel *guest_kernel_find(const char *argument);
