/*
 * A file of records, each "FINGERPRINT\0PATH\0", as the changes folder keeps them. A record
 * whose fingerprint starts with "x" has been struck out, in a folder of version 1.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

struct path_record {
    const char *path, *fingerprint;
};

typedef VEC(struct path_record) path_records;

/* Reads and sorts the records. A missing file has none. A cut-off record is dropped. */
int path_records_load(struct arena *arena, int dir, const char *name, path_records *records);
/* Puts them in the order that path_records_find needs. */
void path_records_sort(path_records *records);
/* The fingerprint of `path` among sorted records, or NULL. */
const char *path_records_find(const path_records *records, const char *path);
void path_records_encode(struct buf *out, const path_records *records);
