/* Some paths of a layer, each with all that lies below it. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* All zero selects everything. */
struct selection {
    bool is_partial;
    strings paths; /* A folder comes right before what it holds, so none lies in another. */
};

/* It sorts and shortens `paths` in place. */
struct selection selection_of(strings paths);
/*
 * Reads paths as a person gives them: relative to the workspace, or leading into it. `words` ends
 * with NULL, and may be NULL itself. With no word, everything is selected.
 */
int selection_parse(struct arena *arena, const char *const *words, const char *workspace,
                    struct selection *selection, sbx_error **err);

/* Whether `path` is a selected one, or lies below one. */
bool selection_covers(const struct selection *selection, const char *path);
/* The names in a folder that is not covered, which lead to selected paths. */
strings selection_names_in(struct arena *arena, const struct selection *selection,
                           const char *folder);
/* The error for a selected path at and below which nothing is pending. Returns -1. */
int selection_fail_unmatched(const char *path, sbx_error **err);
