/* Makes the layers hold other versions than they do: the one means of `undo` and of `discard`. */
#pragma once

#include "caller/history/layers.h"

/*
 * The ledger's open group says what is wanted at each path. No entry and no base stands for the
 * host's version. This stores the group as a step, and then carries it out.
 */
int restore_as_step(struct layers *layers, const char *label, uint64_t change_count,
                    sbx_error **err);
/* Carries out the last group, if that is such a step: whoever stored it was killed. */
int restore_if_cut_short(struct layers *layers, sbx_error **err);
