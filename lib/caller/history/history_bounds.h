/* Keeps the history within its bounds, by merging its oldest steps. */
#pragma once

#include "caller/history/layers.h"

enum { HISTORY_STEPS_MAX = 500 };
/* Of versions that have been replaced or removed. */
#define HISTORY_BYTES_MAX (2 * GIB)

/* How many more bytes may be kept, after merging to make room for `wanted`. Nodes may be gone. */
uint64_t history_make_room(struct layers *layers, uint64_t wanted);
/* Merges until the bounds hold, or only the last step is left. Nodes may be gone afterwards. */
void history_trim(struct layers *layers);
/* The bytes that an ordinary user can still write on the disk of the changes. */
uint64_t history_disk_room(const struct layers *layers);
