/*
 * SHA-256, from a library that is loaded on first use. If the library is missing, a hash fails with
 * ELIBACC, gives an empty text, and notes a sticky error. Call sha256_load first to get a message.
 */
#pragma once

#include "common/base/error.h"

#include <nettle/sha2.h>

enum { SHA256_HEX_SIZE = 65 };

struct sha256 {
    const struct nettle_calls *calls;
    struct sha256_ctx state;
};

/* Once this has succeeded, no hash in this thread fails, even if it loses access to /usr/lib. */
int sha256_load(sbx_error **err);

void sha256_start(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *data, size_t size);
int sha256_finish(struct sha256 *hash, char hex[SHA256_HEX_SIZE]);
int sha256_of(const void *data, size_t size, char hex[SHA256_HEX_SIZE]);
/* Hashes a file from its start. */
int sha256_of_fd(int fd, char hex[SHA256_HEX_SIZE]);
