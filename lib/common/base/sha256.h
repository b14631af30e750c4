/* SHA-256 (FIPS 180-4), kept here so that no cryptography library loads at start-up. */
#pragma once

#include "common/base/base.h"

enum { SHA256_HEX_SIZE = 65 };

struct sha256 {
    uint32_t state[8];
    uint64_t length;
    unsigned char block[64];
};

void sha256_start(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *data, size_t size);
void sha256_finish(struct sha256 *hash, char hex[SHA256_HEX_SIZE]);
void sha256_of(const void *data, size_t size, char hex[SHA256_HEX_SIZE]);
/* Hashes a file from its start. */
int sha256_of_fd(int fd, char hex[SHA256_HEX_SIZE]);
