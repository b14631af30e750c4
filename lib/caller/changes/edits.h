/* Finds the lines in which two texts differ, in bounded time and memory. */
#pragma once

#include "common/git/libgit.h"

/* A byte offset into each of the two texts, both at the start of a line or at the end. */
struct position {
    size_t old, new;
};

/* The old lines between two positions give way to the new lines between them. */
struct line_edit {
    struct position start, end;
};

typedef VEC(struct line_edit) line_edits;

/* The edits are in order, and no two touch. */
int edits_find(struct libgit *git, struct arena *arena, const struct buf *old,
               const struct buf *new, line_edits *edits, sbx_error **err);
/* The offset just past the `count` lines that start at `at`, or the end of the text. */
size_t edits_skip_lines(const struct buf *text, size_t at, size_t count);
