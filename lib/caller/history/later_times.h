/*
 * `apply` moves the times of what it takes to the present: changes/file_times.h. What commands
 * wrote while it waited must stay later than that, or a build would miss those edits.
 *
 * Older pending files keep their times. A build's output among them must not overtake a source that
 * the person has saved since.
 */
#pragma once

#include "caller/history/layers.h"

/* Moves the pending files that were written from `since` on. It needs the edit lock. */
int later_times_move(struct layers *layers, const struct timespec *since, sbx_error **err);
