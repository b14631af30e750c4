/* A changes folder holds what commands wrote to a `cow` workspace and to a writable root. */
#pragma once

/* clang-format off */
/*
 * The format of a changes folder, version 2. Whoever has it mounted holds a flock on the folder
 * itself. Whoever reads the ledger to edit it, or the layers, holds one on changes.json.
 *
 *   changes.json      {"version": 2, "workspace": PATH, "root": PATH}; either path may be missing
 *   upper/            overlayfs's upper layer over the workspace, which holds the pending changes
 *   root-upper/       the same over the root
 *   history           the ledger (ledger_file.h), with what the host had at each path (fingerprint.h)
 *   contents          the bytes of the files that the ledger knows (history/kept_contents.h)
 *   former/           copies of what the host had, for merging; optional (former.h)
 *   running           exists while commands may write what the ledger lacks (run_start.h)
 *   mounted           a link that says where the live mount is (history/live_mount.h)
 *   idle              a FIFO, while a pool keeps that mount between commands (idle_holder.h)
 *   applying          exists while `apply` writes to the workspace
 *   frozen/           the copy of upper/ that an `apply` takes, while commands may go on
 *   unapplied-TOKEN/  a former upper layer, of which `apply` had to leave something out
 *   uncommitted-TIME/ files that `apply` has set aside until a merge is done
 *   work/, root-work/ overlayfs's work folders
 *   lower/, merged/, root-lower/, root-merged/   mount points
 *   root-extra/       a layer below the root, with the mount points that a sandbox needs
 *
 * Version 1 has no root, history or contents. Its file `base` says what the host had
 * (path_records.h). The first run makes it version 2, with one step for all that is pending.
 */
/* clang-format on */

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/plan/layer_names.h"

#define CHANGES_DESCRIPTION "changes.json"
#define CHANGES_BASE "base"
#define CHANGES_HISTORY "history"
#define CHANGES_CONTENTS "contents"
#define CHANGES_FORMER "former"
#define CHANGES_RUNNING "running"
#define CHANGES_MOUNTED "mounted"
#define CHANGES_IDLE "idle"
#define CHANGES_APPLYING "applying"
#define CHANGES_FROZEN "frozen"

/* The longest path that is carried over. With a staging name in it, it still fits PATH_MAX. */
#define LAYER_PATH_MAX 4000

struct changes {
    struct arena arena;
    int lock;         /* A descriptor of the folder. */
    int edit_lock;    /* One of the description while that is locked, and otherwise -1. */
    const char *name; /* The folder's path, quoted for messages. */
    int version;
    const char *below[LAYER_COUNT]; /* The host's folder under each layer, or NULL. */
    const char *workspace;          /* The first of those. */
    const char *staging_prefix;     /* Starts the names that `apply` first writes under. */
    bool has_new_marker;            /* `running` was made for this run, and lists no folders yet. */
};

/* clang-format off */
#define CHANGES_NONE {.lock = -1, .edit_lock = -1}
/* clang-format on */

/* Takes no lock. Close it even if this fails. */
int changes_open(struct changes *changes, const char *folder, sbx_error **err);
void changes_close(struct changes *changes);

#define cleanup_changes __attribute__((cleanup(changes_close)))

/* Waits for the right to edit, and reads the description anew. */
int changes_lock_edits(struct changes *changes, sbx_error **err);
void changes_unlock_edits(struct changes *changes);
/* 1 if some run has the folder mounted, or is about to; otherwise 0, or -1 with errno. */
int changes_is_in_use(const struct changes *changes);

/*
 * Makes or opens the folder for a run, takes both locks, and ties it to the folders that are to lie
 * `below` its layers. A layer that the run does not use has NULL there. Close it even if this
 * fails.
 */
int changes_begin_run(struct changes *changes, const char *folder,
                      const char *const below[LAYER_COUNT], sbx_error **err);
/* Fails if an `apply` was cut short, since the workspace is half changed until it is run again. */
int changes_check_not_applying(const struct changes *changes, sbx_error **err);
/* Makes what a mount of the layer needs. Fails with errno. */
int changes_make_layer(const struct changes *changes, enum layer_kind kind);
/* Removes what only a mount needs, but not the marker. Fails with errno. */
int changes_tidy(const struct changes *changes);
/* Writes the description of a new folder. Fails with errno. */
int changes_describe(int folder, const char *const below[LAYER_COUNT]);
bool changes_layer_is_empty(const struct changes *changes, enum layer_kind kind);
bool changes_empty(const struct changes *changes);
/* Ends the changes but keeps their files. Returns the name that they get in the folder, or NULL. */
const char *changes_set_aside(struct changes *changes, sbx_error **err);
/* Drops everything that is pending, and the history. The folder must not be mounted. */
int changes_clear(struct changes *changes, sbx_error **err);

/*
 * The start of the first run whose changes are pending, or zero if that is not known. The mount
 * point "lower" is made by that run, never written to, and renewed or removed with the changes.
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
/* The error for a workspace that cannot be opened, from errno. Returns -1. */
int changes_fail_to_open_workspace(const struct changes *changes, sbx_error **err);
