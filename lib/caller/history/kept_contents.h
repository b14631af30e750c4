/*
 * The file `contents`: the bytes of each file and link that the ledger has kept, one after the
 * other. What no record needs any more is punched out, and holes take no room. One file costs far
 * less than one for each version. Failures return -1 and leave errno.
 */
#pragma once

#include "caller/history/layers.h"

/* Keeps what the layer has at `path`, and sets the entry's flag and offset. */
int contents_keep(struct layers *layers, const char *path, struct layer_entry *entry);
/* Whether what the layer has at `path` is what was kept of an entry of the same size. */
bool contents_equal(struct layers *layers, const char *path, const struct layer_entry *kept);
int contents_read(struct layers *layers, const struct layer_entry *kept, struct buf *out);
/* Fills an empty file. */
int contents_write_to(struct layers *layers, const struct layer_entry *kept, int file);
/* The room that the file takes. */
uint64_t contents_disk_bytes(const struct layers *layers);
/* Frees the room of all that the ledger no longer refers to. */
void contents_sweep(struct layers *layers);
