/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "common/plan/plan.h"

struct protected_file {
    const char *path; /* On the host. */
    bool redirects;   /* A command that creates this file makes git or sbx obey other files. */
};

typedef VEC(struct protected_file) protected_list;

bool protected_is_listed(const protected_list *files, const char *path);
protected_list protected_find(struct arena *arena, const struct plan *plan);
/* The sorted paths at which a command could write those files. */
strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files);
/*
 * As protected_find, but sets aside each redirecting file that is not in `before`, with a note.
 * With `report_new`, every other new file gets a note too.
 */
protected_list protected_review(struct arena *arena, const struct plan *plan,
                                const protected_list *before, bool report_new, strings *notes);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);
