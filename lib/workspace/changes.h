/*
 * A changes folder, version 1:
 *
 *   changes.json   {"version": 1, "workspace": PATH}; the folder's lock is held on the folder
 * itself upper/         overlayfs's upper layer: the pending changes base           for each
 * changed path, what the host had: "FINGERPRINT\0PATH\0" running        exists while it is mounted;
 * its time tells what the host changed meanwhile applying       exists while `apply` is under way
 *   work/ lower/ merged/   overlayfs's work folder and two mount points
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct changes {
    struct arena arena;
    int lock; /* The folder. */
    const char *folder, *workspace;
};

enum changes_access { CHANGES_LOOK, CHANGES_OWN };

/* CHANGES_OWN takes the lock, and records what a run that was killed did not. */
int changes_open(struct changes *changes, const char *folder, enum changes_access access,
                 sbx_error **err);
void changes_close(struct changes *changes);

#define cleanup_changes __attribute__((cleanup(changes_close)))

/* Makes or opens the folder, locks it and readies it for mounting. */
int changes_begin_run(struct changes *changes, const char *folder, const char *workspace,
                      sbx_error **err);
/* After the unmount. */
int changes_end_run(struct changes *changes, sbx_error **err);
bool changes_empty(const struct changes *changes);
/* Drops everything that is pending. */
int changes_clear(struct changes *changes, sbx_error **err);
