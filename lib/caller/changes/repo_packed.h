/* The entries of a packed-refs file. Each record has a ref's value in place of a fingerprint. */
#pragma once

#include "caller/changes/path_records.h"

/* Lists them by name. `text` may be NULL. */
path_records repo_packed_parse(struct arena *arena, const char *text);
/* The file that has `entries`, except where `updates` has a value. A value of "" removes a ref. */
const char *repo_packed_update(struct arena *arena, const path_records *entries,
                               const path_records *updates);
