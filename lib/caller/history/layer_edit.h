/*
 * Edits an upper layer, mounted or not, and notes each edit in the ledger's open group. The ledger
 * must know the layer as it is. Failures return -1 and leave errno.
 *
 * Overlayfs does not notice edits below a live mount. It can be made to forget a name, but not one
 * that a process holds as an open file or a working directory. So whatever a process could hold is
 * replaced or removed through the mount, as a command would do it. It follows that a file cannot
 * simply give way to the host's. It becomes a copy of the host's (ENTRY_COPY), which is no pending
 * change, follows the host from command to command, and is dropped once nothing is mounted.
 */
#pragma once

#include "caller/history/layers.h"

/* Ends the name under which a new version is made, after the folder's staging prefix. */
#define EDIT_STAGING_SUFFIX "edit"

/* Each of these takes a path whose folder commands can see. */

/* Commands see what the host has at and below `path`. */
int edit_reveal(struct layers *layers, const char *path);
/* The same, but a process that writes to a text file there keeps it, and no needless copy stays. */
int edit_follow_host(struct layers *layers, const char *path);
/* Commands see nothing there. */
int edit_hide(struct layers *layers, const char *path);
/* The same where the layer has nothing, even if the host has nothing yet. It removes nothing. */
int edit_hide_ahead(struct layers *layers, const char *path);
/* They see a folder with this mode and opacity. It keeps what it holds, unless the opacity changes.
 */
int edit_place_folder(struct layers *layers, const char *path, const struct layer_entry *wanted);
/* They see a file or link from the kept contents, or a FIFO or socket. */
int edit_place_file(struct layers *layers, const char *path, const struct layer_entry *wanted);
/* They see a file with this text. A process that writes to the file there keeps it. */
int edit_place_text(struct layers *layers, const char *path, const struct buf *text, mode_t mode);
/* They see the host's regular file with the present time, as after `touch`. */
int edit_touch(struct layers *layers, const char *path, const struct stat *host);

/* For a layer that is not mounted: as edit_reveal, but it leaves no copy. */
int edit_drop(struct layers *layers, const char *path);
/* For the same: an opaque folder hides the host's entries one by one instead. */
int edit_split_opaque(struct layers *layers, const char *folder);
/* Has a live mount look a name of the host's up anew, although a process holds the old one. */
int edit_renew_name(struct layers *layers, const char *path);

/* Whether errno says that an edit has failed because a command changed the path just before. */
bool edit_lost_race(const struct layers *layers);
