/* Streams of lines that never block the loop. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct bytes {
    char *data;
    size_t start, end, capacity;
};

void bytes_add(struct bytes *bytes, const char *data, size_t size);

struct line_reader {
    int fd; /* -1 after the end. */
    size_t limit;
    struct bytes held;
    size_t searched;
    bool skipping; /* The rest of a line that is too long. */
};

enum line { LINE_NONE, LINE_READY, LINE_TOO_LONG };

/* One read; call it when the descriptor is ready. Returns whether it got anything. */
bool reader_fill(struct line_reader *reader);
/* A line is ended by a NUL in place of its newline, and holds until the next call. */
enum line reader_next(struct line_reader *reader, char **line, size_t *length);
void reader_close(struct line_reader *reader);

struct line_writer {
    int fd;     /* Non-blocking; -1 once the reader is gone. */
    int error;  /* The errno of a write that failed, or 0. */
    bool keeps; /* It has no descriptor: its lines stay in `held` until somebody takes them. */
    struct bytes held;
};

/* Queues a line. It is sent by writer_flush. */
void writer_add(struct line_writer *writer, const char *line, size_t length);
void writer_flush(struct line_writer *writer);
size_t writer_backlog(const struct line_writer *writer);
void writer_close(struct line_writer *writer);
