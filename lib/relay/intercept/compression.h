/* Unpacks a body in gzip or deflate, a bounded piece at a time, and wraps one in them again. */
#pragma once

#include "relay/intercept/side.h"

enum coding { CODING_NONE, CODING_GZIP, CODING_DEFLATE, CODING_UNKNOWN };
enum { UNPACKED_MAX = 32 * 1024 };

/* Both start as all zero. */
struct unpacker {
    z_stream stream;
    bool is_open;
    bool is_whole;      /* The input so far ends where a stream does. */
    bool may_have_more; /* It can give more without new input. */
};

struct packer {
    z_stream stream;
    bool is_open;
};

/* From the value of Content-Encoding, which may be NULL. */
enum coding coding_named(const char *name);
/* Uses some of `input`. Returns how many bytes it has put into `out`, or -1 for damaged input. */
ssize_t unpacker_take(struct unpacker *unpacker, struct slice *input, char out[UNPACKED_MAX]);
void unpacker_free(struct unpacker *unpacker);
/* Appends all of `data`, so that the reader gets it at once. `is_last` ends the stream. */
int packer_add(struct packer *packer, enum coding coding, struct slice data, bool is_last,
               struct buf *out);
void packer_free(struct packer *packer);
