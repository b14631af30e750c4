/* Finds the lines in which two texts differ. It keeps nothing for each line. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

/* A byte offset into each of the two texts, both at the start of a line or at the end. */
struct position {
    size_t old, new;
};

/* The old lines between two positions give way to the new lines between them. */
struct edit {
    struct position start, end;
};

typedef VEC(struct edit) edit_list;

/* The edits are in order, and no two touch. */
edit_list edits_find(struct arena *arena, const struct buf *old, const struct buf *new);
/* The offset just past the line that starts at `at`. */
size_t edits_line_end(const struct buf *text, size_t at);
