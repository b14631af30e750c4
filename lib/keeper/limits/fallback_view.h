/* Shows the fallback's memory limit where runtimes look for a cgroup's, to size their heaps. */
#pragma once

#include "keeper/limits/limiter.h"

/* Adds to limiter->inside.view. */
void fallback_show_memory_limit(struct limiter *limiter);
