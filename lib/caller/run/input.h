/* Feeds a command's standard input from memory, without ever waiting for it to read. */
#pragma once

#include "common/base/buf.h"

struct input {
    int writer; /* It does not block. -1 if the input is closed, or is not from memory. */
    int reader; /* While we hold this too, writing never raises SIGPIPE. */
    struct buf pending;
    size_t sent; /* Of `pending`. */
    bool more;   /* Do not close it when all is sent. */
};

/* Writes some of what is pending. While more is, the epoll descriptor `events` waits for room. */
void input_feed(struct input *input, int events);
/* Adds to what is pending. */
int input_add(struct input *input, const void *data, size_t size, bool more, sbx_error **err);
void input_close(struct input *input, int events);
