/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "common/plan/plan.h"

struct protected_file {
    const char *path; /* On the host. */
    bool redirects;   /* A command that creates this file makes git or sbx obey other files. */
};

typedef VEC(struct protected_file) protected_list;

/* The core.worktree in the "config" of a repository's folder. */
struct tree_setting {
    const char *folder, *value;
};

/* What one search has seen. */
struct protected_view {
    protected_list files;
    strings absent; /* Where a file would redirect, and none is. No link lies on the way. */
    VEC(struct tree_setting) trees;
    const char *unsearched; /* A path at which the search reached one of its bounds, or NULL. */
};

bool protected_is_listed(const protected_list *files, const char *path);
struct protected_view protected_find(struct arena *arena, const struct plan *plan);
/* The sorted paths at which a command could write those files. */
strings protected_inside(struct arena *arena, const struct plan *plan, const protected_list *files);
/*
 * As protected_find, but sets aside each redirecting file that was absent `before`. That, and every
 * other new file, gets a note.
 */
struct protected_view protected_review(struct arena *arena, const struct plan *plan,
                                       const struct protected_view *before, strings *notes);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);
