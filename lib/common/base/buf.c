/* Grows and edits byte buffers. */
#include "common/base/buf.h"

#include <stdarg.h>

static bool grow(struct buf *buf, size_t size)
{
    enum { FIRST_CAPACITY = 128 };
    /* The sums below could overflow. */
    if (size >= SIZE_MAX / 4)
        return false;
    size_t needed = buf->length + size + 1;
    size_t capacity = larger(larger(buf->capacity * 2, needed), FIRST_CAPACITY);
    char *grown = realloc(buf->data, capacity);
    if (!grown)
        return false;
    buf->data = grown;
    buf->capacity = capacity;
    buf->data[buf->length] = '\0';
    return true;
}

char *buf_reserve(struct buf *buf, size_t size)
{
    if (buf->failed)
        return NULL;
    bool has_room = buf->capacity - buf->length > size;
    if (!has_room && !grow(buf, size)) {
        sticky_error_note();
        buf->failed = true;
        return NULL;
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
    if (size == 0)
        return;
    char *room = buf_reserve(buf, size);
    if (!room)
        return;
    memcpy(room, data, size);
    buf_commit(buf, size);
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
    for (off_t offset = 0;; offset += CHUNK) {
        char *room = buf_reserve(buf, CHUNK);
        if (!room)
            return;
        ssize_t got = pread(fd, room, CHUNK, offset);
        if (got <= 0)
            return;
        size_t length = strnlen(room, (size_t)got);
        buf_commit(buf, length);
        if (length < CHUNK)
            return;
    }
}

const char *buf_text(const struct buf *buf)
{
    return text_or(buf->data, "");
}

char *buf_take(struct buf *buf)
{
    char *text = NULL;
    /* An empty buffer gets memory here, so that NULL means only a failure. */
    if (buf_reserve(buf, 0)) {
        text = buf->data;
        buf->data = NULL;
    }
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
