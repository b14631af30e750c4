/* Nettle, the library behind the hashes and base64.h. It is loaded on first use. */
#pragma once

#include "common/base/dynamic.h"

#include <nettle/base64.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <nettle/version.h>

/* clang-format off */
#define NETTLE_FUNCTIONS(X) \
    X(nettle_sha256_init) X(nettle_sha256_update) X(nettle_sha256_digest) \
    X(nettle_sha1) X(nettle_sha256) \
    X(nettle_base64_encode_raw) X(nettle_base64_decode_init) X(nettle_base64_decode_update)
/* clang-format on */

struct nettle_calls {
    NETTLE_FUNCTIONS(DYNAMIC_FIELD)
};

/* Returns NULL if the library cannot be loaded, and also notes that as a sticky error. */
const struct nettle_calls *nettle_calls_load(sbx_error **err);
