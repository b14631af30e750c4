/* Computes git's ids with Nettle. */
#include "common/git/git_id.h"

#include "common/base/nettle_calls.h"

int git_checksum(size_t id_size, const char *header, const void *data, size_t size,
                 unsigned char *id)
{
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    const struct nettle_calls *calls = nettle_calls_load(NULL);
    if (!calls)
        return -1;
    const struct nettle_hash *hash = calls->nettle_sha1;
    if (id_size == SHA256_DIGEST_SIZE)
        hash = calls->nettle_sha256;
    hash->init(&state);
    if (*header)
        hash->update(&state, strlen(header) + 1, (const uint8_t *)header);
    hash->update(&state, size, data);
#if NETTLE_VERSION_MAJOR < 4
    hash->digest(&state, hash->digest_size, id);
#else
    hash->digest(&state, id);
#endif
    return 0;
}

const char *git_id_text(struct arena *arena, const unsigned char *id, size_t id_size)
{
    char text[2 * SHA256_DIGEST_SIZE + 1] = "";
    for (size_t i = 0; i < id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", id[i]);
    return arena_copy(arena, text);
}

bool git_id_names(const char *id, const void *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    unsigned char computed[SHA256_DIGEST_SIZE];
    size_t id_size = strlen(id) / 2;
    if (id_size != SHA1_DIGEST_SIZE && id_size != SHA256_DIGEST_SIZE)
        return false;
    if (git_checksum(id_size, arena_printf(&arena, "blob %zu", size), data, size, computed) < 0)
        return false;
    return equal(id, git_id_text(&arena, computed, id_size));
}
