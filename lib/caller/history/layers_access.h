/* Opens a changes folder for editing, whether or not some run has it mounted. */
#pragma once

#include "caller/history/layers.h"

/*
 * Takes the edit lock of layers whose `changes` are open, and reaches their live mount if there is
 * one. Whoever waits for a person unlocks meanwhile, and then calls this again.
 */
int layers_lock(struct layers *layers, sbx_error **err);
/* With the lock: makes the ledger know all that the layers hold. */
int layers_update(struct layers *layers, sbx_error **err);
/* Opens the folder, and does both. `verb` is for the error that a writable workspace gets. */
int layers_open(struct layers *layers, const char *folder, const char *verb, sbx_error **err);
/* Removes what only a live mount needs, now that there is none and the ledger is up to date. */
int layers_end_run(struct layers *layers, sbx_error **err);
