/* A file of records, each "FINGERPRINT\0PATH\0", as the changes folder keeps them. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

struct path_record {
    const char *path, *fingerprint;
};

typedef VEC(struct path_record) path_records;

/* Reads and sorts the records. A missing file has none, and one that is cut short is dropped. */
int path_records_load(struct arena *arena, int dir, const char *name, path_records *records);
/* The fingerprint of `path` among sorted records, or NULL. */
const char *path_records_find(const path_records *records, const char *path);
void path_records_encode(struct buf *out, const path_records *records);
