/* The changes to protected files that commands have made and the host does not have. */
#pragma once

#include "common/protect/protected.h"
#include "common/protect/snapshot.h"

struct pending_change {
    const char *top; /* The protected file or folder, on the host. The entries' paths go on. */
    enum protected_kind kind;
    struct file_entry base; /* What the host had when the change was made. */
    struct file_entry wanted;
    bool is_fresh; /* It was made just now. This is not stored. */
};

/* The changes to one protected file or folder are in the order of their paths. */
typedef VEC(struct pending_change) pending_list;

/* `host` with the changes, all of which are to the same protected file or folder. */
snapshot pending_over(struct arena *arena, const snapshot *host, const pending_list *changes);
/*
 * Drops what the host has by now, and repeats a change to git's settings in the host's present
 * version. Any other change whose `base` the host no longer has is in conflict, and stays as it is.
 */
pending_list pending_rebase(struct arena *arena, const pending_list *changes, const snapshot *host);
/*
 * Adds a command's edits to the changes of `file`. A new change is based on `host`, or on what the
 * command saw if that is NULL.
 */
void pending_add_edits(struct arena *arena, pending_list *changes,
                       const struct protected_file *file, const edit_list *edits,
                       const snapshot *host);
