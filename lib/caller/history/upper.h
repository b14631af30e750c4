/* The moves on an upper layer that the edits of layer_edit.h are made of. Failures leave errno. */
#pragma once

#include "caller/history/layer_ops.h"
#include "caller/history/layers.h"

/* Where a new version comes from: the host's path, or else `source`. */
struct new_version {
    struct layer_entry entry;
    const struct op_source *source;
};

static inline bool upper_is_mounted(const struct layer *layer)
{
    return layer->merged >= 0;
}

/* Through a live mount, so that it copies the folder up, and its own copy of the mode changes. */
int upper_set_folder_mode(const struct layer *layer, const char *path, mode_t mode);
/* The ledger gets what is there now. If a process has written to it since, the times show that. */
int upper_note_placed(struct layers *layers, const char *path, struct layer_entry placed);
/* Only the workspace has bases: nothing is applied to a root. */
void upper_note_base(struct layers *layers, const char *path, const struct stat *host);
/* Below a live mount, which is then made to forget that it found nothing of that name. */
int upper_create_directly(const struct layer *layer, const char *path,
                          const struct layer_entry *entry);
/* Gives the upper layer a folder where it has nothing. The host's folder shows, if there is one. */
int upper_add_folder(struct layers *layers, const char *path, bool shows_hosts, mode_t mode);
int upper_ensure_folders_above(struct layers *layers, const char *path);
/* Afterwards the upper layer has a whiteout there, or nothing. */
int upper_remove_seen(const struct layer *layer, const char *path);
/* Afterwards neither the upper layer nor the ledger has anything there. */
int upper_clear_path(struct layers *layers, const char *path);
/* A process sees the old version or the new one, and whoever watches the folder is told. */
int upper_replace_file(struct layers *layers, const char *path, const struct new_version *version);
/* Of a folder that is opaque now. An undo may have just put another entry in the ledger. */
bool upper_is_opaque_for_copies(const struct layers *layers, const char *path);
/*
 * Overlayfs finds its own inode by the host's. While a process holds one that a command has changed
 * and removed, the host's folder gives ESTALE, and the host's file the removed contents.
 */
bool upper_is_blocked(const struct layer *layer, const char *path, const struct stat *host);
/* A folder that is to be filled with copies. */
int upper_add_opaque_folder(struct layers *layers, const char *path, mode_t mode);
