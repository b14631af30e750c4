/*
 * Turns structures into bytes and back. One function describes a structure for both directions.
 * Both ends are the same build on the same machine, so numbers travel as they lie in memory.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

struct codec {
    struct buf *out; /* Set when encoding. The rest is for decoding. */
    const char *in;
    size_t left;
    struct arena *arena;
    bool failed;
};

typedef void codec_function(struct codec *codec, void *structure);

void codec_raw(struct codec *codec, void *data, size_t size);
/* A string, which may be NULL. */
void codec_text(struct codec *codec, const char **text);
void codec_bytes(struct codec *codec, const char **data, size_t *size);
void codec_list(struct codec *codec, void *items, size_t *count, size_t item_size,
                codec_function *item_codec);
void codec_strings(struct codec *codec, strings *list);

#define codec_value(codec, value) codec_raw(codec, &(value), sizeof(value))
/* A list; with a NULL `item_codec` its items hold no pointers. */
#define codec_vec(codec, vec, item_codec)                                                          \
    codec_list(codec, &(vec).items, &(vec).count, sizeof *(vec).items, item_codec)

/* Decodes all of `data` into `structure`, with its strings and lists in `arena`. */
int codec_decode(codec_function *function, void *structure, const char *data, size_t size,
                 struct arena *arena);
