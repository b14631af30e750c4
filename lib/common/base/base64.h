/*
 * Base64 (RFC 4648), from a library that is loaded on first use. The keeper and the guest server
 * cannot load libraries, so they must not call these functions.
 */
#pragma once

#include "common/base/buf.h"

/* Appends the padded text to `out`. */
int base64_encode(const void *data, size_t size, struct buf *out, sbx_error **err);
/* Appends the bytes to `out`. Padding is optional. White space, like all else, fails with EINVAL.
 */
int base64_decode(const char *text, size_t length, struct buf *out, sbx_error **err);
