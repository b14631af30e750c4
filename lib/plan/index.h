/*
 * Remembers where certain names are in the host's folders, so that a pool reads each tree once.
 * Every answer is true at the moment of asking. Any thread may ask.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct name_index;

/* Paths are relative to the top of the tree, and sorted. */
struct index_answer {
    strings matches;
    strings unread; /* Folders that the asker must search itself. The top is "". */
};

/* `names` are globs of one step, and must outlive the index. Returns NULL without memory. */
struct name_index *index_new(strings names);
void index_free(struct name_index *index);
bool index_covers(const struct name_index *index, const char *name);
/* Finds `name`, which the index must cover, at any depth below the real path `top`. */
int index_find(struct name_index *index, const char *top, const char *name, struct arena *arena,
               struct index_answer *answer, sbx_error **err);
