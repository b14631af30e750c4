/* A changes folder holds what commands wrote to a `cow` workspace, until it is applied. */
#pragma once

/* clang-format off */
/*
 * The format of a changes folder, version 1. Its lock is a flock on the folder itself.
 *
 *   changes.json      {"version": 1, "workspace": PATH}
 *   upper/            overlayfs's upper layer, which holds the pending changes
 *   base              what the host had at each changed path (path_records.h, fingerprint.h)
 *   former/           copies of git's indexes, refs and settings on the host; optional (former.h)
 *   running           exists from the start of a run until `base` covers that run (run_start.h)
 *   applying          exists while `apply` is under way
 *   unapplied-TOKEN/  a former upper layer, of which `apply` had to leave something out
 *   uncommitted-TIME/ files that `apply` has set aside until a merge is done
 *   work/             overlayfs's work folder
 *   lower/, merged/   two mount points
 */
/* clang-format on */

#include "common/base/arena.h"
#include "common/base/error.h"

#define CHANGES_BASE "base"
#define CHANGES_FORMER "former"
#define CHANGES_RUNNING "running"
#define CHANGES_APPLYING "applying"

struct changes {
    struct arena arena;
    int lock;         /* A descriptor of the folder. */
    const char *name; /* The folder's path, quoted for messages. */
    const char *workspace;
    const char *staging_prefix; /* Starts the names that `apply` first writes under. */
    bool has_new_marker;        /* `running` was made for this run, and lists no folders yet. */
};

enum changes_access { CHANGES_LOOK, CHANGES_OWN };

/* CHANGES_OWN takes the lock. */
int changes_open(struct changes *changes, const char *folder, enum changes_access access,
                 sbx_error **err);
void changes_close(struct changes *changes);

#define cleanup_changes __attribute__((cleanup(changes_close)))

/* Makes or opens the folder, locks it and readies it for mounting. */
int changes_begin_run(struct changes *changes, const char *folder, const char *workspace,
                      sbx_error **err);
/*
 * Records what a run has changed. Call it after the unmount. It returns 1 if the disk is too full
 * for the records. The run's marker then stays, so that conflicts are still found.
 */
int changes_end_run(struct changes *changes, sbx_error **err);
bool changes_empty(const struct changes *changes);
/* Ends the changes but keeps their files. Returns the name that they get in the folder, or NULL. */
const char *changes_set_aside(struct changes *changes, sbx_error **err);
/* Drops everything that is pending. */
int changes_clear(struct changes *changes, sbx_error **err);

/*
 * The start of the first run whose changes are pending, or zero if that is not known. The mount
 * point "lower" is made by that run, never written to, and removed with the changes.
 */
static inline struct timespec changes_began(const struct changes *changes)
{
    struct stat status;
    if (fstatat(changes->lock, "lower", &status, 0) < 0)
        return (struct timespec){0};
    return status.st_mtim;
}

/* Whether an errno says that a disk or a quota is used up. */
static inline bool changes_out_of_room(int code)
{
    return code == ENOSPC || code == EDQUOT;
}
