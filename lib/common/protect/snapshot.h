/* A version of a protected file or folder, held in memory. Failures return -1 and leave errno. */
#pragma once

#include "common/protect/witnesses.h"

/* A file, link or folder of a snapshot. */
struct file_entry {
    const char *path; /* "" for the top, and "/name" below it. */
    mode_t mode;      /* 0 if there is nothing at the path. */
    const char *data; /* A file's content or a link's text, with a NUL after it. */
    size_t size;
    struct timespec modified, changed;
    bool has_other_names, has_writer;
    bool needs_new_inode; /* It asks snapshot_write to replace a file even if it stays the same. */
};

/* In the order of their paths. It is empty if the top is missing. */
typedef VEC(struct file_entry) snapshot;

struct edit {
    struct file_entry before, after;
};

typedef VEC(struct edit) edit_list;

static inline struct file_entry entry_missing(const char *path)
{
    return (struct file_entry){.path = path, .data = ""};
}

/* Only what a program can read or run counts: a file's mode and content, and a link's text. */
bool entries_equal(const struct file_entry *a, const struct file_entry *b);
struct file_entry entry_copy(struct arena *arena, const struct file_entry *entry);

/* The entry at `path`, which may be a missing one. */
struct file_entry snapshot_at(const snapshot *version, const char *path);
/* The edits that turn `before` into `after`, in the order of their paths. */
edit_list snapshot_compare(struct arena *arena, const snapshot *before, const snapshot *after);
bool snapshots_equal(const snapshot *a, const snapshot *b);
/*
 * `base` with each of `entries`, which are in order, in place of its own. A folder is added or kept
 * where an entry needs it, and an entry below a file is left out.
 */
snapshot snapshot_with(struct arena *arena, const snapshot *base, const snapshot *entries);
snapshot snapshot_copy(struct arena *arena, const snapshot *version);

/* snapshot_read.c */
struct snapshot_reader {
    struct arena *arena;
    size_t entries_left; /* Past either of these, reading fails with EFBIG. */
    uint64_t bytes_left;
    bool unlocks;       /* A command may have taken the owner's right to read: give it back. */
    bool finds_writers; /* It sets `has_writer`. The caller must ignore SIGIO. */
    bool is_stand_in;   /* It leaves the access times alone, and witnesses them. */
    struct witnesses *witnesses; /* Gains each entry, or is NULL. */
};

/* The most that sbx holds of one protected folder. */
enum { SNAPSHOT_ENTRIES_MAX = 20000 };
#define SNAPSHOT_BYTES_MAX (64 * MIB)

/* Reads `path`, which is absolute if `dir` is AT_FDCWD. It follows no link, not even on the way. */
int snapshot_read(struct snapshot_reader *reader, int dir, const char *path, snapshot *out);

/* snapshot_write.c */
enum write_manner {
    WRITE_WHOLE,    /* On the host: a file is renamed into place, once it is on disk. */
    WRITE_IN_PLACE, /* The same, but an existing file keeps its inode, and so the mounts on it. */
    WRITE_CACHE,    /* As the first, but nothing waits for the disk, or gets another owner. */
    WRITE_STAND_IN  /* In memory: a file always keeps its inode. */
};

/* Turns what is at `path` from `have` into `want`, and leaves alone what is in neither. */
int snapshot_write(int dir, const char *path, const snapshot *have, const snapshot *want,
                   enum write_manner manner);
/* Opens the folder that holds `path`, as snapshot_read reaches it. */
int snapshot_open_parent(int dir, const char *path, const char **name);
