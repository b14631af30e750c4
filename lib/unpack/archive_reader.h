/* Reads a compressed file or a tar archive with libarchive, which is loaded only here. */
#pragma once

#include "common/base/error.h"

enum { READER_BLOCK = 64 * 1024 };

enum reader_format {
    READER_TAR,
    READER_RAW /* One entry: the whole file, with its compression undone. None if that is empty. */
};

struct archive_reader {
    struct archive *archive;
};

/* The texts hold until the next entry is read. */
struct tar_entry {
    const char *path;
    const char *hard_link; /* The path of the file's earlier name, or NULL. */
    const char *symlink;   /* The text of a symbolic link, or NULL. */
    mode_t mode;
    off_t size;
    time_t modified;
};

/* Loads libarchive. It must come first, while the process can still reach /usr/lib. */
int reader_load(sbx_error **err);

/* Starts at the beginning of `file`, if that can seek. */
int reader_open(struct archive_reader *reader, int file, enum reader_format format,
                sbx_error **err);
/* 1 with an entry, 0 at the end, or -1 if the archive is damaged. */
int reader_next(struct archive_reader *reader, struct tar_entry *entry);
/* Reads on in the current entry: 0 at its end, or less if the archive is damaged. */
ssize_t reader_read(struct archive_reader *reader, char *block, size_t size);
/* Stores an error that says how the archive is damaged. Returns -1. */
int reader_fail(const struct archive_reader *reader, sbx_error **err);
void reader_close(struct archive_reader *reader);

#define cleanup_reader __attribute__((cleanup(reader_close)))
