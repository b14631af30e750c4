/* Growing byte buffers. */
#include "common/base/buf.h"

#include <stdarg.h>

char *buf_reserve(struct buf *buf, size_t size)
{
    if (buf->failed)
        return NULL;
    if (buf->capacity - buf->length <= size) {
        size_t capacity = larger(larger(buf->capacity * 2, buf->length + size + 1), 128);
        char *grown = size < SIZE_MAX / 4 ? realloc(buf->data, capacity) : NULL;
        if (sticky_error_if(!grown)) {
            buf->failed = true;
            return NULL;
        }
        buf->data = grown;
        buf->capacity = capacity;
        buf->data[buf->length] = '\0';
    }
    return buf->data + buf->length;
}

void buf_commit(struct buf *buf, size_t size)
{
    buf->length += size;
    buf->data[buf->length] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
    char *room = size ? buf_reserve(buf, size) : NULL;
    if (room) {
        memcpy(room, data, size);
        buf_commit(buf, size);
    }
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buf->failed = true;
        return;
    }
    buf_add(buf, text, (size_t)length);
    free(text);
}

void buf_drop(struct buf *buf, size_t size)
{
    size = smaller(size, buf->length);
    if (size) {
        buf->length -= size;
        memmove(buf->data, buf->data + size, buf->length + 1);
    }
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = '\0';
    }
}

void buf_add_tail(struct buf *buf, const void *data, size_t size, size_t limit)
{
    size_t kept = smaller(size, limit);
    if (buf->length + kept > limit)
        buf_drop(buf, buf->length + kept - limit);
    buf_add(buf, (const char *)data + size - kept, kept);
}

void buf_add_file_text(struct buf *buf, int fd)
{
    enum { CHUNK = 8192 };
    char *room;
    for (size_t at = 0, text = CHUNK; text == CHUNK && (room = buf_reserve(buf, CHUNK));
         at += text) {
        ssize_t got = pread(fd, room, CHUNK, (off_t)at);
        text = got > 0 ? strnlen(room, (size_t)got) : 0;
        buf_commit(buf, text);
    }
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *text = buf_reserve(buf, 0) ? buf->data : NULL;
    if (text)
        buf->data = NULL;
    buf_free(buf);
    return text;
}

void buf_free(struct buf *buf)
{
    int saved = errno;
    free(buf->data);
    *buf = (struct buf){0};
    errno = saved;
}
