/* The lines of the summary, which the patch and the review use too. */
#pragma once

#include "caller/changes/view.h"

/* Appends a name so that no part of it can be taken for a remark that follows it. */
void summary_add_name(struct buf *out, const char *path);
/* Appends the line for one change. */
void summary_add_change(struct buf *out, const struct change *change);
/* Appends a line for each change that is left out. */
void summary_add_omissions(struct buf *out, const struct view *view);
/* Appends the line that counts the others. */
void summary_add_count(struct buf *out, const struct view *view);
