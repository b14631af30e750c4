/*
 * Remembers where certain names are in the host's folders, so that a pool reads each tree once.
 * Every answer is true at the moment of asking. Any thread may ask.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

struct name_index;

struct index_question {
    const char *top;  /* A real path. */
    const char *name; /* A glob that the index covers, to find at any depth below it. */
    /* By clock_now, or NEVER. With a deadline it waits for no other thread, and leaves the folders
     * that it has no time for unread. */
    uint64_t deadline;
};

/* Paths are relative to the top of the tree, and sorted. */
struct index_answer {
    strings matches;
    strings unread; /* Folders that the asker must search itself. The top is "". */
};

/* `names` are globs of one step, and must outlive the index. Returns NULL without memory. */
struct name_index *index_new(strings names);
void index_free(struct name_index *index);
bool index_covers(const struct name_index *index, const char *name);
int index_find(struct name_index *index, struct index_question question, struct arena *arena,
               struct index_answer *answer, sbx_error **err);
