/* The hashes by which git names things. `id_size` says which: that of SHA-1, or of SHA-256. */
#pragma once

#include "common/base/arena.h"

/* Hashes `header` with its NUL, unless it is empty, and then the data. It fails with errno. */
int git_checksum(size_t id_size, const char *header, const void *data, size_t size,
                 unsigned char *id);
const char *git_id_text(struct arena *arena, const unsigned char *id, size_t id_size);
/* Whether `id`, in hex, names a file with this content. */
bool git_id_names(const char *id, const void *data, size_t size);
