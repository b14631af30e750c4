/* Makes a step of all that has been written to the layers since the last one. */
#pragma once

#include "caller/history/layers.h"

/* The labels of steps that no command has ended. */
#define STEP_IN_BACKGROUND "(written in the background)"
#define STEP_UNRECORDED "(written by an earlier run)"

struct recorded_step {
    uint32_t number; /* 0 if nothing has really changed. */
    uint64_t unkept; /* The files of which the history had no room for a copy. */
    bool is_unsaved; /* The disk is too full for the ledger, so the marker must stay as it is. */
    /* A file that it has changed, and whose other hard links on the host stay as they were; or "".
     */
    char linked_file[PATH_MAX];
};

/* It needs the edit lock. `step` may be NULL. Nodes of the ledger may be gone afterwards. */
int step_record(struct layers *layers, const char *label, struct recorded_step *step,
                sbx_error **err);
