/* Sandboxes that a pool makes ahead of time. */
#pragma once

#include "caller/run/sandbox_handle.h"

/* A waiting sandbox that is as good as a new one, or NULL. */
struct sandbox *spares_take(sbx_pool *pool);
/* Ends the spares, and the hold on their overlay, if the host has changed under those mounts. */
void spares_drop_stale(sbx_pool *pool);
