/* What the owner of a mount does to the history: before it, around each command, and after it. */
#pragma once

#include "caller/history/live_mount.h"
#include "caller/history/step_record.h"

struct mounted_run {
    struct layers layers;
    struct mount_namespaces namespaces; /* -1 while nothing is mounted. */
    bool has_entered;                   /* The layers have the mount's descriptors. */
};

/* clang-format off */
#define MOUNTED_RUN_NONE {.layers = LAYERS_NONE, .namespaces = {-1, -1}}
/* clang-format on */

struct run_request {
    const char *folder;
    const char *below[LAYER_COUNT];
    bool will_last; /* It is for more than one command, so watching the layers pays. */
    struct arena *arena;
    strings *notes;
};

/* Readies the folder for mounting, and keeps both of its locks. */
int mounted_run_begin(struct mounted_run *run, const struct run_request *request, sbx_error **err);
/* Takes over the namespaces of the new mount, and lets others edit. */
void mounted_run_started(struct mounted_run *run, struct mount_namespaces namespaces);
/* Takes the edit lock for the owner, and reads what others have done. Unlock it even on failure. */
int mounted_run_lock(struct mounted_run *run, sbx_error **err);
/* With that lock: lets the next command see the host's latest saves. */
int mounted_run_refresh(struct mounted_run *run, struct arena *arena, strings *notes,
                        sbx_error **err);
/* Unmounts, records the last step, and gives up the folder. The ledger stays for the next run. */
int mounted_run_end(struct mounted_run *run, const char *label, struct recorded_step *step,
                    sbx_error **err);
/* Unmounts and gives up the folder, for a run that could not start. */
void mounted_run_abandon(struct mounted_run *run);
