/* Encodes and decodes the fields of messages. The bytes to decode may come from a hostile peer. */
#include "common/base/codec.h"

/* Returns the next `size` bytes. If they are not there, this and every later call return NULL. */
static const char *consume(struct codec *codec, size_t size)
{
    if (size > codec->left)
        codec->failed = true;
    if (codec->failed)
        return NULL;
    const char *bytes = codec->in;
    codec->in += size;
    codec->left -= size;
    return bytes;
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

/* A string travels as its length plus one, and then its bytes. A size of 0 stands for NULL. */
static void encode_text(struct codec *codec, const char *text)
{
    uint32_t size = 0;
    if (text)
        size = (uint32_t)strlen(text) + 1;
    codec_value(codec, size);
    if (size > 0)
        buf_add(codec->out, text, size - 1);
}

static const char *decode_text(struct codec *codec)
{
    uint32_t size = 0;
    codec_value(codec, size);
    if (size == 0)
        return NULL;
    const char *bytes = consume(codec, size - 1);
    if (!bytes)
        return NULL;
    return arena_slice(codec->arena, bytes, size - 1);
}

void codec_text(struct codec *codec, const char **text)
{
    if (codec->out)
        encode_text(codec, *text);
    else
        *text = decode_text(codec);
}

/* The copy has a NUL after it. */
static const char *decode_bytes(struct codec *codec, size_t size)
{
    const char *bytes = consume(codec, size);
    if (!bytes)
        return NULL;
    char *copy = arena_alloc(codec->arena, size + 1);
    if (!copy)
        return NULL;
    return memcpy(copy, bytes, size);
}

void codec_bytes(struct codec *codec, const char **data, size_t *size)
{
    codec_value(codec, *size);
    if (codec->out)
        buf_add(codec->out, *data, *size);
    else
        *data = decode_bytes(codec, *size);
}

/* A decoded list grows item by item, so a false length cannot make it take much memory. */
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
    if (!*text)
        codec->failed = true;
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
        return fail_with(ENOMEM);
    if (codec.failed || codec.left)
        return fail_with(EBADMSG);
    return 0;
}
