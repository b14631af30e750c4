/* The file, pipe or terminal that a record goes to. No call waits for what a command can hold. */
#pragma once

#include "caller/policy/settings.h"
#include "common/base/buf.h"

/* How long a FIFO's reader, or the holder of a lease, may keep a run waiting. */
enum { RECORD_WAIT_SECONDS = 5, RECORD_RETRY_MILLISECONDS = 5 };

enum record_kind {
    RECORD_LATEST, /* A file that holds only the last line. */
    RECORD_LOG,    /* A file that lines are added to, perhaps by several processes. */
    RECORD_STREAM  /* A pipe, a device, or our own standard output or error. */
};

struct record_file {
    int fd;
    enum record_kind kind;
    const char *path; /* As the operator wrote it. */
    char *exposed;    /* Its path without links, if it lies in a folder that commands are given. */
    off_t least_size; /* What a log is known to have held. */
    bool stuck;       /* The stream's reader has let a line time out, and taken none since. */
    bool torn;        /* The last line was cut short, and could not be taken back. */
};

/* `kind` is for a regular file. RECORD_LATEST empties it, so that no older line is left. */
int record_file_open(struct record_file *file, const struct settings *settings, const char *path,
                     enum record_kind kind, sbx_error **err);
/*
 * Says in *tampered whether an exposed file was replaced, removed or cut short. The path is then
 * opened again.
 */
int record_file_check(struct record_file *file, bool *tampered, sbx_error **err);
void record_file_close(struct record_file *file);
