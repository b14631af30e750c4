/* The caller's half of --disk-limit. The keeper watches a command while it runs:
 * keeper/disk_limit.c. */
#pragma once

#include "caller/history/layers.h"

/* A third of the room that the disk would have without this folder. The history may take another.
 */
uint64_t disk_bound_automatic(const struct layers *layers);
/* Whether the layers are over their limit, and have grown since they held `before`. */
bool disk_bound_was_passed(const struct layers *layers, uint64_t before);
/* Says how much the layers hold, and what to do. `was_step` is whether the command made one. */
const char *disk_bound_explain(const struct layers *layers, struct arena *arena, bool was_step);
/* Over the limit, commands may still run to remove files. It fails once they have added more. */
int disk_bound_admit_command(const struct layers *layers, sbx_error **err);
