/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "plan/plan.h"

struct protected_file {
    const char *path; /* On the host. */
    bool redirects;   /* If it is new, it would lead git or sbx astray. */
};

typedef VEC(struct protected_file) protected_list;

protected_list protected_find(struct arena *arena, const struct plan *plan);
/* Where those files appear inside. */
strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files);
/* Compares with `before`: sets new redirecting files aside, and adds a note for each new one. */
void protected_review(struct arena *arena, const struct plan *plan, const protected_list *before,
                      strings *notes);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);
