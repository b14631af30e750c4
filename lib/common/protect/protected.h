/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "common/plan/plan.h"

struct protected_file {
    const char *path; /* On the host. */
    bool redirects;   /* A command that creates this file makes git or sbx obey other files. */
};

typedef VEC(struct protected_file) protected_list;

/* What one search has seen. */
struct protected_view {
    protected_list files;
    strings absent;         /* Where a file would redirect, and none is. No link lies on the way. */
    const char *unsearched; /* A path at which the search reached one of its bounds, or NULL. */
};

enum review_flag {
    REVIEW_SET_ASIDE = 1 << 0, /* A command has had a process since the last search. */
    REVIEW_REPORT_NEW = 1 << 1
};

bool protected_is_listed(const protected_list *files, const char *path);
struct protected_view protected_find(struct arena *arena, const struct plan *plan);
/* The sorted paths at which a command could write those files. */
strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files);
/*
 * As protected_find, but it can set aside each redirecting file that was absent `before`, with a
 * note, and give every other new file a note too.
 */
struct protected_view protected_review(struct arena *arena, const struct plan *plan,
                                       const struct protected_view *before, unsigned flags,
                                       strings *notes);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);
