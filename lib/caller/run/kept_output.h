/*
 * Keeps output that was cut in files without a name, which go away with the process.
 *
 * A store has one bound for all its files, those that are still being written included. When it is
 * reached, the oldest finished ones are dropped.
 */
#pragma once

#include "common/base/buf.h"

#include <sandbox/sandbox.h>

/* One output, while it is being written. Only its writer may use it. */
struct kept_output;

/* Each adds or drops a reference to the store. Both accept NULL. */
sbx_outputs *outputs_hold(sbx_outputs *outputs);
void outputs_release(sbx_outputs *outputs);

/* Returns NULL if no file can be made. */
struct kept_output *kept_begin(sbx_outputs *outputs);
/* Once something does not fit, nothing more is added. */
void kept_add(struct kept_output *kept, const char *data, size_t size);
/* Whether the text is in the first `limit` bytes. */
bool kept_holds(struct kept_output *kept, const char *text, uint64_t limit);
/* Hands it to the store, and returns its id; or frees it and returns 0, if nothing was written. */
uint64_t kept_finish(struct kept_output *kept);
/* Accepts NULL. */
void kept_discard(struct kept_output *kept);

/* Returns a descriptor of the file, or -1. *is_whole says whether all of the output is there. */
int outputs_open(sbx_outputs *outputs, uint64_t id, bool *is_whole);
