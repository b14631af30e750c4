/* Feeds a command's standard input from memory, without ever waiting for it to read. */
#pragma once

#include "common/base/buf.h"

struct input {
    int writer; /* Non-blocking. -1 if the input is closed, or does not come from memory. */
    int reader; /* With a reader in this process too, writing never raises SIGPIPE. */
    struct buf pending;
    size_t sent; /* How much at the front of `pending` is written already. */
    bool more;   /* The pipe stays open when all is sent. */
};

/* Writes some pending bytes. While any are left, the epoll descriptor `events` waits for room. */
void input_feed(struct input *input, int events);
/* Adds to what is pending. */
int input_add(struct input *input, const void *data, size_t size, bool more, sbx_error **err);
void input_close(struct input *input, int events);
