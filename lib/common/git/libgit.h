/* What sbx takes from libgit2: comparing and merging texts, and git's name for a file. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"
#include "common/base/error.h"

/* All zero until the first call loads and starts the library. */
struct libgit {
    struct libgit_calls *calls;
};

/* The functions below call this themselves. */
int libgit_start(struct libgit *git, sbx_error **err);

/* A stretch of whole lines. */
struct libgit_text {
    const char *data;
    size_t size;
};

/* `old_count` lines give way to `new_count` lines. The first line of a text has the number 0. */
struct libgit_difference {
    size_t old_first, old_count;
    size_t new_first, new_count;
};

typedef VEC(struct libgit_difference) libgit_differences;

/*
 * Lists the differences in order. The list is empty if libgit2 ran out of memory in the middle of
 * its search, or if a text is too long for it: release 1.5 reports neither as an error.
 */
int libgit_compare(struct libgit *git, struct arena *arena, struct libgit_text old,
                   struct libgit_text new, libgit_differences *differences, sbx_error **err);
/* Appends a text with the edits of both sides, and returns 1; or returns 0 if they touch. */
int libgit_merge(struct libgit *git, const struct buf *base, const struct buf *ours,
                 const struct buf *theirs, struct buf *out, sbx_error **err);
/* Appends the SHA-1 by which git names a file with these contents. */
int libgit_add_blob_name(struct libgit *git, struct buf *out, const struct buf *contents,
                         sbx_error **err);
void libgit_close(struct libgit *git);
