/* Keeps the head and the tail of a command's output, in bounded memory. */
#pragma once

#include "common/base/buf.h"

#include <sandbox/sandbox.h>

/* How far into an escape sequence the output is. */
enum escape_state {
    ESCAPE_NONE,
    ESCAPE_START,     /* After ESC. */
    ESCAPE_CSI,       /* In a control sequence, such as one that sets a colour. */
    ESCAPE_STRING,    /* In a string, such as a window's title. */
    ESCAPE_STRING_END /* After the ESC that ends a string. */
};

/* Start with only `limit`, `text`, `is_file` and `store` set. */
struct capture {
    size_t limit;
    bool text;    /* Keep what a terminal would finally show, as UTF-8. */
    bool is_file; /* It is a file's content, and so no evidence for hints. */
    struct buf head, tail;
    uint64_t dropped; /* The bytes that were left out between the head and the tail. */
    bool ever_cut;

    sbx_outputs *store;       /* For output that is cut. It holds a reference, or is NULL. */
    struct kept_output *kept; /* All since the last take, once that is more than the limit. */
    uint64_t kept_id;         /* Of the last take, or 0. */

    struct buf awaited;
    struct buf recent; /* The last bytes, in which the awaited text may have begun. */
    bool saw_awaited;

    /* The rest is only for text. */
    struct buf line; /* Not yet kept, because a carriage return may still redraw it. */
    struct buf last_line;
    bool redraw; /* The next character replaces `line`. */
    enum escape_state escape;
    size_t escape_length;
    uint64_t binary; /* Bytes of binary data whose summary is still to be written. */
};

void capture_add(struct capture *capture, const char *data, size_t size);
/* Returns all that is kept, to free. Until `final`, a character that is cut short is held back. */
char *capture_take(struct capture *capture, bool final, size_t *size);
const char *capture_last_line(struct capture *capture);
/* Appends the last bytes of the capture to `out`, without taking them. */
void capture_peek_tail(const struct capture *capture, struct buf *out, size_t limit);
/* Looks for a text in what has not been taken, and in what follows. "" ends that. */
int capture_await(struct capture *capture, const char *text);
bool capture_saw_awaited(const struct capture *capture);
bool capture_was_cut(const struct capture *capture);
void capture_free(struct capture *capture);
