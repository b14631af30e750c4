/*
 * Single operations on a path below `root`: an upper layer, or the live mount over one. No link is
 * followed, and no mode stands in the way. Failures return -1 and leave errno.
 */
#pragma once

#include "caller/changes/ledger.h"

/* Removes a whole tree. Through a mount, it must be one that hides nothing of the host's. */
int op_remove_tree(int root, const char *path);
/* Removes a file, or a folder that is empty. A missing one is success. */
int op_remove(int root, const char *path, mode_t mode);
int op_set_mode(int root, const char *path, mode_t mode);
int op_set_time(int root, const char *path, struct timespec modified);
/* Renames `name`, which lies beside `path`, over it. */
int op_rename_over(int root, const char *path, const char *name);

/* The rest is only for an upper layer. What root makes gets the owner of its folder. */
int op_set_opaque(int root, const char *path, bool is_opaque);

/* Where the bytes of a new file, or the text of a new link, come from. */
struct op_source {
    int (*fill)(void *context, int file);
    void *context;
    const char *link;
};

/* Makes any kind of entry, with its mode and its time. A folder and a whiteout need no `source`. */
int op_create(int root, const char *path, const struct layer_entry *entry,
              const struct op_source *source);
/* The same with a copy of what `from` has at `from_path`. A setuid or setgid file loses that bit.
 */
int op_create_copy(int root, const char *path, const struct layer_entry *entry, int from,
                   const char *from_path);
/* What a layer has at a path, with ENTRY_OPAQUE. */
int op_look(int root, const char *path, struct layer_entry *entry);
