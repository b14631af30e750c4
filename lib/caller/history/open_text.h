/*
 * Gives new contents to a text file that a process has open for writing. A new file in its place
 * would not get what that process writes later, so this one is overwritten. Unlike the edits of
 * layer_edit.h, that is not atomic, and it leaves the ledger as it is.
 */
#pragma once

#include "caller/history/layers.h"

/* Whether the mounted layer has such a file at `path`. Under gVisor, closed ones count too. */
bool open_text_is_at(const struct layers *layers, const char *path);
/* Fails with errno: EAGAIN if the process has written since the ledger's entry was made. */
int open_text_overwrite(const struct layers *layers, const char *path, const struct buf *text,
                        mode_t mode);
/* If there is one at `path`, it gets the host's text. Afterwards, edit_reveal finds nothing to
 * replace. */
void open_text_follow_host(const struct layers *layers, const char *path);
