/* Encoding and decoding of messages. */
#include "common/base/codec.h"

static const char *consume(struct codec *codec, size_t size)
{
    codec->failed |= size > codec->left;
    if (codec->failed)
        return NULL;
    codec->in += size;
    codec->left -= size;
    return codec->in - size;
}

void codec_raw(struct codec *codec, void *data, size_t size)
{
    if (codec->out) {
        buf_add(codec->out, data, size);
        return;
    }
    const char *bytes = consume(codec, size);
    if (bytes)
        memcpy(data, bytes, size);
    else
        memset(data, 0, size);
}

void codec_text(struct codec *codec, const char **text)
{
    uint32_t size = codec->out && *text ? (uint32_t)strlen(*text) + 1 : 0;
    codec_value(codec, size);
    if (codec->out) {
        buf_add(codec->out, *text, size ? size - 1 : 0);
        return;
    }
    const char *bytes = size ? consume(codec, size - 1) : NULL;
    *text = bytes ? arena_slice(codec->arena, bytes, size - 1) : NULL;
}

void codec_bytes(struct codec *codec, const char **data, size_t *size)
{
    codec_value(codec, *size);
    if (codec->out) {
        buf_add(codec->out, *data, *size);
        return;
    }
    const char *bytes = consume(codec, *size);
    char *copy = bytes ? arena_alloc(codec->arena, *size + 1) : NULL;
    *data = copy ? memcpy(copy, bytes, *size) : NULL;
}

void codec_list(struct codec *codec, void *items, size_t *count, size_t item_size,
                codec_function *item_codec)
{
    uint32_t length = (uint32_t)*count;
    codec_value(codec, length);
    if (!codec->out)
        *count = 0;
    for (size_t i = 0; i < length && !codec->failed; i++) {
        char *item;
        if (codec->out) {
            memcpy(&item, items, sizeof item);
            item += i * item_size;
        } else {
            item = vec_grow(codec->arena, items, count, item_size);
        }
        if (item_codec)
            item_codec(codec, item);
        else
            codec_raw(codec, item, item_size);
    }
}

static void string_codec(struct codec *codec, void *item)
{
    const char **text = item;
    codec_text(codec, text);
    codec->failed |= !*text;
}

void codec_strings(struct codec *codec, strings *list)
{
    codec_vec(codec, *list, string_codec);
}

int codec_decode(codec_function *function, void *structure, const char *data, size_t size,
                 struct arena *arena)
{
    struct codec codec = {.in = data, .left = size, .arena = arena};
    function(&codec, structure);
    if (arena && arena->failed)
        return errno = ENOMEM, -1;
    if (codec.failed || codec.left)
        return errno = EBADMSG, -1;
    return 0;
}
