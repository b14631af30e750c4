/* Brings the host's latest saves into view, wherever the workspace's layer hides them. */
#pragma once

#include "caller/history/layers.h"

/*
 * A path with no pending change comes to show the host's version. A pending text file takes in the
 * host's edit if that is in other lines; if not, `notes` gets a line. `notes` may be NULL. It
 * needs the edit lock, and a ledger that is up to date.
 */
int catch_up(struct layers *layers, struct arena *arena, strings *notes, sbx_error **err);
/* Says in the ledger that edits follow, unless it has been said. A kill is then noticed. */
int catch_up_begin_edits(struct layers *layers, sbx_error **err);
/* Commits the edits, also after a failure, which `result` says. Returns that, or a new one. */
int catch_up_end_edits(struct layers *layers, enum group_kind kind, int result, sbx_error **err);
