/*
 * Edits a file that a process has open for writing. A new file in its place would not get what that
 * process writes later, so this one is overwritten. Unlike the edits of layer_edit.h, that is not
 * atomic, and it leaves the ledger as it is.
 */
#pragma once

#include "caller/history/layers.h"

/* Whether the mounted layer has such a file at `path`. Under gVisor, closed ones count too. */
bool open_file_is_at(const struct layers *layers, const char *path);
/* Fails with errno: EAGAIN if the process has written since the ledger's entry was made. */
int open_file_overwrite(const struct layers *layers, const char *path, const struct buf *text,
                        mode_t mode);
/*
 * Makes it the same as the host's, so that edit_reveal finds nothing to replace. Returns whether it
 * could. Only text is overwritten: a program such as a database relies on what it has written.
 */
bool open_file_follow_host(const struct layers *layers, const char *path);
