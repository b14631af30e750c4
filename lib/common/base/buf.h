/* A growing run of bytes, always followed by a NUL. Running out of memory sets `failed`. */
#pragma once

#include "common/base/sticky_error.h"

struct buf {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

/* Room for `size` more bytes, or NULL. Follow with buf_commit. */
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Removes `size` bytes from the front. */
void buf_drop(struct buf *buf, size_t size);
void buf_truncate(struct buf *buf, size_t length);
/* Appends, and keeps only the last `limit` bytes. */
void buf_add_tail(struct buf *buf, const void *data, size_t size, size_t limit);
/* Appends a file from its start up to its first NUL, and leaves its position. */
void buf_add_file_text(struct buf *buf, int fd);
/* The contents as a string, never NULL. */
const char *buf_text(const struct buf *buf);
/* Hands the contents over as a string to free, or NULL if memory ran out. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);

#define cleanup_buf __attribute__((cleanup(buf_free)))
