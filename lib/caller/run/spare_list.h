/* The spares of a pool, the oldest first. Any thread may call these. */
#pragma once

#include "caller/run/sandbox_handle.h"

size_t spare_list_count(sbx_pool *pool);
/* Returns how many are waiting now. */
size_t spare_list_append(sbx_pool *pool, struct sandbox *spare);
/* Takes the oldest off the list, or returns NULL. */
struct sandbox *spare_list_take(sbx_pool *pool);
/* Ends them all, and waits for that. */
void spare_list_clear(sbx_pool *pool);
/* The same, if the host's table of mounts has changed. Returns whether it has. */
bool spare_list_clear_if_mounts_changed(sbx_pool *pool);
