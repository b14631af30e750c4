/* SHA-256 digests as hexadecimal text. */
#include "common/base/sha256.h"

#include "common/base/nettle_calls.h"

int sha256_load(sbx_error **err)
{
    if (!nettle_calls_load(err))
        return -1;
    return 0;
}

void sha256_start(struct sha256 *hash)
{
    hash->calls = nettle_calls_load(NULL);
    if (hash->calls)
        hash->calls->nettle_sha256_init(&hash->state);
}

void sha256_add(struct sha256 *hash, const void *data, size_t size)
{
    if (hash->calls && size > 0)
        hash->calls->nettle_sha256_update(&hash->state, size, data);
}

int sha256_finish(struct sha256 *hash, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    memset(hex, 0, SHA256_HEX_SIZE);
    if (!hash->calls)
        return fail_with(ELIBACC);
#if NETTLE_VERSION_MAJOR < 4
    hash->calls->nettle_sha256_digest(&hash->state, sizeof digest, digest);
#else
    hash->calls->nettle_sha256_digest(&hash->state, digest);
#endif
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return 0;
}

int sha256_of(const void *data, size_t size, char hex[SHA256_HEX_SIZE])
{
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, data, size);
    return sha256_finish(&hash, hex);
}

int sha256_of_fd(int fd, char hex[SHA256_HEX_SIZE])
{
    struct sha256 hash;
    char chunk[32 * 1024];
    off_t offset = 0;
    sha256_start(&hash);
    for (;;) {
        ssize_t got = pread(fd, chunk, sizeof chunk, offset);
        if (got < 0)
            return -1;
        if (got == 0)
            return sha256_finish(&hash, hex);
        sha256_add(&hash, chunk, (size_t)got);
        offset += got;
    }
}
