/* Merges a text file in which the host and a command have changed different lines. */
#pragma once

#include "caller/changes/survey.h"
#include "common/git/libgit.h"

struct text_merge {
    const struct changes *changes;
    struct libgit *git;
    int upper, lower;
    bool shares_edits; /* Set by a merge: the host has made some of the command's edits too. */
};

/*
 * Returns whether the two versions of `path` could be merged; `base` is the fingerprint of the one
 * that both began with. If anything fails, they could not, and so stay in conflict. *mode is the
 * command's, and becomes the host's if only the host has changed it.
 */
bool text_merge_file(struct text_merge *merge, const char *path, const char *base,
                     struct buf *merged, mode_t *mode);
/* Settles each conflict of the survey that this can. */
void text_merge_all(struct survey *survey, const struct changes *changes, struct libgit *git);
/* Returns whether it could read the file, and that is text of a size that sbx merges. */
bool text_merge_read(int root, const char *path, struct buf *text);
