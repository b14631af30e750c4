/* Unpacks tar archives with libarchive, which is loaded only here. */
#pragma once

#include "common/base/error.h"
#include "common/base/sha256.h"

/*
 * Unpacks `file` over the tree at `root`, applying whiteouts. Links are followed as if that tree
 * were /, so nothing lands outside it. Everything belongs to the caller; there are no devices and
 * no setuid bits. Adds the size of its files to *bytes.
 */
int unpack(int file, int root, uint64_t *bytes, sbx_error **err);
/* The digest of `file` with its compression undone. */
int unpack_digest(int file, char hex[SHA256_HEX_SIZE], sbx_error **err);
