/* Keeps the head and the tail of a stream, in bounded memory. */
#pragma once

#include "common/base/buf.h"

enum escape_state { ESCAPE_NONE, ESCAPE_START, ESCAPE_CSI, ESCAPE_STRING, ESCAPE_STRING_END };

struct capture {
    size_t limit;
    bool text;
    struct buf head, tail;
    uint64_t dropped; /* Between the two. */
    bool ever_cut;

    /* For text. */
    struct buf line; /* Not yet committed: a carriage return may still redraw it. */
    struct buf last_line;
    bool redraw;
    enum escape_state escape;
    size_t escape_length;
    uint64_t binary; /* Bytes of binary data whose summary is still to be written. */
};

void capture_add(struct capture *capture, const char *data, size_t size);
/* Empties it. With `final`, a character that is cut short is no longer held back. */
char *capture_take(struct capture *capture, bool final, size_t *size);
const char *capture_last_line(struct capture *capture);
/* Appends the last bytes that it holds, without taking them. */
void capture_peek_tail(const struct capture *capture, struct buf *out, size_t limit);
bool capture_was_cut(const struct capture *capture);
void capture_free(struct capture *capture);
