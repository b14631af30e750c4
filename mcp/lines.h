/* Streams of lines that never block the loop. */
#pragma once

#include "common.h"

struct line_reader {
    int fd;       /* -1 after the end of the stream. */
    size_t limit; /* The length of the longest line that is returned. */
    struct buf held;
    size_t consumed; /* How much at the front of `held` has been returned or skipped. */
    size_t searched; /* How much after that is known to hold no newline. */
    bool skipping;   /* The rest of a line that was too long is still to come. */
};

enum line { LINE_NONE, LINE_READY, LINE_TOO_LONG };

/* Reads once. Call it when the descriptor is ready. Returns whether it got anything. */
bool reader_fill(struct line_reader *reader);
/* The line has a NUL in place of its newline, and is valid until the next call. */
enum line reader_next(struct line_reader *reader, char **line, size_t *length);
void reader_close(struct line_reader *reader);

struct line_writer {
    int fd;           /* Non-blocking. It is -1 once a write has failed. */
    int error;        /* The errno of that write, or 0. */
    bool memory_only; /* There is no descriptor: the owner calls writer_consume. */
    struct buf held;
    size_t consumed; /* How much at the front of `held` has been sent. */
};

/* Queues bytes as they are. writer_flush sends them. */
void writer_add_bytes(struct line_writer *writer, const char *data, size_t size);
/* Queues a line and its newline. */
void writer_add(struct line_writer *writer, const char *line, size_t length);
void writer_flush(struct line_writer *writer);
/* The number of bytes that wait. */
size_t writer_backlog(const struct line_writer *writer);
/* The bytes that wait, followed by a NUL. */
const char *writer_pending(const struct line_writer *writer);
/* Counts the first `size` of the waiting bytes as sent. */
void writer_consume(struct line_writer *writer, size_t size);
void writer_close(struct line_writer *writer);
