/* Buffers for reading and writing lines. */
#include "lines.h"

#include "common.h"

#include <errno.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024 };

static char *make_room(struct bytes *bytes, size_t size)
{
    if (bytes->capacity - bytes->end > size)
        return bytes->data + bytes->end;
    if (bytes->start) {
        memmove(bytes->data, bytes->data + bytes->start, bytes->end - bytes->start);
        bytes->end -= bytes->start;
        bytes->start = 0;
    }
    /* Leaving half as much again free keeps the cost of these moves in proportion. */
    size_t wanted = bytes->end + bytes->end / 2 + size + 1;
    if (bytes->capacity < wanted) {
        bytes->capacity = wanted;
        bytes->data = must(realloc(bytes->data, bytes->capacity));
    }
    return bytes->data + bytes->end;
}

/* A NUL follows, which is not counted. */
void bytes_add(struct bytes *bytes, const char *data, size_t size)
{
    char *room = make_room(bytes, size);
    memcpy(room, data, size);
    room[size] = '\0';
    bytes->end += size;
}

static void release(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

static void close_own(int *fd)
{
    if (*fd > STDERR_FILENO)
        close(*fd);
    *fd = -1;
}

bool reader_fill(struct line_reader *reader)
{
    struct bytes *held = &reader->held;
    char *room = make_room(held, CHUNK);
    ssize_t got = reader->fd < 0 ? 0 : read(reader->fd, room, CHUNK);
    if (got > 0) {
        held->end += (size_t)got;
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_own(&reader->fd);
        /* The last line may lack its newline. */
        if (held->end > held->start && room[-1] != '\n')
            held->data[held->end++] = '\n';
    }
    return got > 0;
}

enum line reader_next(struct line_reader *reader, char **line, size_t *length)
{
    struct bytes *held = &reader->held;
    while (held->end > held->start) {
        char *start = held->data + held->start;
        size_t size = held->end - held->start;
        char *newline = memchr(start + reader->searched, '\n', size - reader->searched);
        bool skipped = reader->skipping;
        *length = newline ? (size_t)(newline - start) : size;
        reader->searched = newline || skipped || size > reader->limit ? 0 : size;
        if (reader->searched)
            return LINE_NONE;
        held->start += *length + (newline != NULL);
        reader->skipping = !newline;
        if (skipped)
            continue;
        if (*length > reader->limit || !newline)
            return LINE_TOO_LONG;
        *newline = '\0';
        *line = start;
        return LINE_READY;
    }
    release(held);
    return LINE_NONE;
}

void reader_close(struct line_reader *reader)
{
    close_own(&reader->fd);
    release(&reader->held);
    reader->searched = 0;
    reader->skipping = false;
}

void writer_add(struct line_writer *writer, const char *line, size_t length)
{
    bytes_add(&writer->held, line, length);
    bytes_add(&writer->held, "\n", 1);
}

void writer_flush(struct line_writer *writer)
{
    struct bytes *held = &writer->held;
    if (writer->keeps)
        return;
    while (writer->fd >= 0 && held->start < held->end) {
        ssize_t wrote = write(writer->fd, held->data + held->start, held->end - held->start);
        if (wrote < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (wrote < 0) {
            writer->error = errno;
            close_own(&writer->fd);
        } else {
            held->start += (size_t)wrote;
        }
    }
    release(held);
}

size_t writer_backlog(const struct line_writer *writer)
{
    return writer->held.end - writer->held.start;
}

void writer_close(struct line_writer *writer)
{
    close_own(&writer->fd);
    release(&writer->held);
}
