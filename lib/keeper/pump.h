/* Copies one stream without ever blocking on it, and without changing the caller's descriptor. */
#pragma once

#include "common/base/watch.h"

#include <termios.h>

struct pump {
    int from, to;     /* Owned; `to` may be -1, to discard. Both are closed at the end. */
    int fifo;         /* If `from` is a named FIFO, a non-blocking way to read it; else -1. */
    struct buf held;  /* Read and not yet written. */
    struct buf *tail; /* Keeps the last of what passed, or NULL. */
    bool active;
    bool paused;          /* Nothing is read or written for now. */
    cc_t key;             /* A byte to look out for, or 0. */
    uint64_t key_seen_at; /* When it last passed, or 0. */
    bool from_terminal;   /* EIO is how a terminal says that its other side is closed. */
    bool to_terminal;     /* At the end of the input, type the end-of-file character. */
    bool mid_line;        /* The last byte that was read is no newline. */
    bool hung_up;  /* Polling `to` is of no more use; the next write will tell what is wrong. */
    bool settling; /* Since pump_settle, some of what the writer left has still to be read. */
    uint64_t left_to_settle; /* At most this many bytes. */
    /* An errno, or 0. A reader that went away is no error: the writer gets SIGPIPE instead. */
    int read_error, write_error;
};

/* Takes both descriptors. */
void pump_start(struct pump *pump, int from, int to);
void pump_watch(const struct pump *pump, struct watch *watch);
void pump_step(struct pump *pump, const struct watch *watch);
/* Passes on what can be had and delivered at once. */
void pump_flush(struct pump *pump);
/* The writer is done. The pump is settled once all that was written until now has passed. */
void pump_settle(struct pump *pump);
bool pump_settled(const struct pump *pump);
/* Sets `write_error` if closing the destination would fail, as it can on NFS. It stays open. */
void pump_check_close(struct pump *pump);
void pump_stop(struct pump *pump);

/* Whether `fd` is a pipe without a name. */
bool is_plain_pipe(int fd);
/* O_RDONLY, O_WRONLY or O_RDWR. */
int access_mode(int fd);
