/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "common/plan/plan.h"

struct protected_file {
    const char *path; /* On the host. */
    bool redirects;   /* If it is new, it would lead git or sbx astray. */
};

typedef VEC(struct protected_file) protected_list;

protected_list protected_find(struct arena *arena, const struct plan *plan);
/* Where those files appear inside. */
strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files);
/*
 * As protected_find, but sets aside each redirecting file that is not in `before`, with a note.
 * With `report_new`, every other new file gets a note too.
 */
protected_list protected_review(struct arena *arena, const struct plan *plan,
                                const protected_list *before, bool report_new, strings *notes);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);
