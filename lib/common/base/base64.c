/* Base64 into growing buffers. */
#include "common/base/base64.h"

#include "common/base/nettle_calls.h"

#include <ctype.h>

int base64_encode(const void *data, size_t size, struct buf *out, sbx_error **err)
{
    const struct nettle_calls *calls = nettle_calls_load(err);
    if (!calls)
        return -1;
    size_t length = BASE64_ENCODE_RAW_LENGTH(size);
    char *room = buf_reserve(out, length);
    if (!room)
        return fail_memory(err);
    if (size > 0)
        calls->nettle_base64_encode_raw(room, size, data);
    buf_commit(out, length);
    return 0;
}

int base64_decode(const char *text, size_t length, struct buf *out, sbx_error **err)
{
    const struct nettle_calls *calls = nettle_calls_load(err);
    if (!calls)
        return -1;
    /* The library skips white space, which would let two different texts pass for the same. */
    for (size_t i = 0; i < length; i++)
        if (isspace((unsigned char)text[i]))
            return fail(err, EINVAL, "the text is not base64");
    size_t size = BASE64_DECODE_LENGTH(length);
    char *room = buf_reserve(out, size);
    if (!room)
        return fail_memory(err);
    struct base64_decode_ctx state;
    calls->nettle_base64_decode_init(&state);
    if (!calls->nettle_base64_decode_update(&state, &size, (uint8_t *)room, length, text)) {
        *room = '\0';
        return fail(err, EINVAL, "the text is not base64");
    }
    buf_commit(out, size);
    return 0;
}
