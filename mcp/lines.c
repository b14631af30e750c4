/* Splits input into lines, and queues lines for output. */
#include "lines.h"

#include "common/base/file.h"

enum { READ_SIZE = 64 * 1024 };

/* Waiting until half of the buffer is consumed keeps the cost of moving the rest in proportion. */
static void drop_consumed(struct buf *held, size_t *consumed)
{
    if (*consumed < held->length - *consumed)
        return;
    buf_drop(held, *consumed);
    *consumed = 0;
}

static void close_unless_standard(int *fd)
{
    if (*fd > STDERR_FILENO)
        close(*fd);
    *fd = -1;
}

static bool should_try_later(ssize_t result)
{
    return result < 0 && fd_error_is_temporary(errno);
}

static void reach_end(struct line_reader *reader)
{
    struct buf *held = &reader->held;
    close_unless_standard(&reader->fd);
    /* The last line may lack its newline. */
    if (held->length > reader->consumed && held->data[held->length - 1] != '\n')
        must_add(held, "\n", 1);
}

bool reader_fill(struct line_reader *reader)
{
    if (reader->fd < 0)
        return false;
    drop_consumed(&reader->held, &reader->consumed);
    char *space = must(buf_reserve(&reader->held, READ_SIZE));
    ssize_t got = read(reader->fd, space, READ_SIZE);
    if (got > 0) {
        buf_commit(&reader->held, (size_t)got);
        return true;
    }
    if (!should_try_later(got))
        reach_end(reader);
    return false;
}

/* Discards what has arrived of a line that was too long. */
static void skip_rest_of_line(struct line_reader *reader)
{
    const char *start = buf_text(&reader->held) + reader->consumed;
    size_t size = reader->held.length - reader->consumed;
    const char *newline = memchr(start, '\n', size);
    if (newline) {
        size = (size_t)(newline - start) + 1;
        reader->skipping = false;
    }
    reader->consumed += size;
}

/* The `size` bytes that are left hold no newline. */
static enum line take_unfinished_line(struct line_reader *reader, size_t size)
{
    if (size <= reader->limit) {
        reader->searched = size;
        return LINE_NONE;
    }
    reader->consumed += size;
    reader->searched = 0;
    reader->skipping = true;
    return LINE_TOO_LONG;
}

enum line reader_next(struct line_reader *reader, char **line, size_t *length)
{
    if (reader->skipping)
        skip_rest_of_line(reader);
    size_t size = reader->held.length - reader->consumed;
    if (size == 0) {
        buf_free(&reader->held);
        reader->consumed = 0;
        return LINE_NONE;
    }
    char *start = reader->held.data + reader->consumed;
    char *newline = memchr(start + reader->searched, '\n', size - reader->searched);
    if (!newline)
        return take_unfinished_line(reader, size);
    *length = (size_t)(newline - start);
    reader->consumed += *length + 1;
    reader->searched = 0;
    if (*length > reader->limit)
        return LINE_TOO_LONG;
    *newline = '\0';
    *line = start;
    return LINE_READY;
}

void reader_close(struct line_reader *reader)
{
    close_unless_standard(&reader->fd);
    buf_free(&reader->held);
    reader->consumed = 0;
    reader->searched = 0;
    reader->skipping = false;
}

void writer_add_bytes(struct line_writer *writer, const char *data, size_t size)
{
    drop_consumed(&writer->held, &writer->consumed);
    must_add(&writer->held, data, size);
}

void writer_add(struct line_writer *writer, const char *line, size_t length)
{
    writer_add_bytes(writer, line, length);
    writer_add_bytes(writer, "\n", 1);
}

size_t writer_backlog(const struct line_writer *writer)
{
    return writer->held.length - writer->consumed;
}

const char *writer_pending(const struct line_writer *writer)
{
    return buf_text(&writer->held) + writer->consumed;
}

void writer_consume(struct line_writer *writer, size_t size)
{
    writer->consumed += size;
    if (writer_backlog(writer))
        return;
    buf_free(&writer->held);
    writer->consumed = 0;
}

void writer_close(struct line_writer *writer)
{
    close_unless_standard(&writer->fd);
    writer_consume(writer, writer_backlog(writer));
}

void writer_flush(struct line_writer *writer)
{
    if (writer->memory_only)
        return;
    while (writer->fd >= 0 && writer_backlog(writer)) {
        ssize_t wrote = write(writer->fd, writer_pending(writer), writer_backlog(writer));
        if (should_try_later(wrote))
            return;
        if (wrote < 0) {
            writer->error = errno;
            break;
        }
        writer_consume(writer, (size_t)wrote);
    }
    /* What a closed stream was given can never be sent. */
    if (writer_backlog(writer))
        writer_close(writer);
}
