/* Chooses the changes that the review counts in one line for each folder, instead of showing them.
 */
#pragma once

#include "caller/changes/view.h"

struct fold {
    const char *folder;
    bool is_ignored; /* Otherwise it is a ".git". */
    size_t count;
};

typedef VEC(struct change *) change_order;

struct folds {
    change_order sources; /* What lies in no such folder. */
    change_order notable; /* What lies in one, but is protected, in conflict or a setting. */
    VEC(struct fold) folded;
};

/* The protected changes must have been marked. */
int folds_make(struct folds *folds, struct view *view, sbx_error **err);
