/* How the command's last commit differs from the merge base, and from the files of both sides. */
#pragma once

#include "caller/changes/repo.h"

/* A path at which the commit differs from the merge base. An entry is NULL where there is none. */
struct difference {
    const char *path;
    const struct libgit_entry *before, *after;
    bool is_pending; /* The command has changed the file too. */
    bool is_removed; /* That change removes it. */
    bool is_shown;   /* It has the commit's very contents. */
    bool is_persons; /* It comes from the person's own commits, on a branch that they have left. */
};

/* One side's work tree. */
struct side {
    int root;
    libgit_entries committed, staged;
    struct timespec staged_at;
};

struct comparison {
    struct repo *repo;
    const char *commit, *tree;
    bool stays;
    struct side command, host;
    libgit_entries base;
    VEC(struct difference) differences; /* By path. */
};

/* Either may be NULL. */
bool entry_is_same(const struct libgit_entry *a, const struct libgit_entry *b);
bool entry_is_submodule(const struct libgit_entry *entry);

/* Finds the differences. `hosts` is the commit at the host's HEAD, or "". */
int comparison_load(struct comparison *comparison, const char *hosts);
/* Sets `is_persons`. `left` is the commit that the person has switched away from. */
void comparison_mark_persons(const struct comparison *comparison, const char *left);
struct difference *comparison_find(const struct comparison *comparison, const char *path);
/* A change's path as seen from the work tree. NULL if it is outside, or in a ".git". */
const char *comparison_name(const struct comparison *comparison, const struct change *change);
/*
 * Whether a side's file is as it has committed it. A filter, such as LFS or one for line endings,
 * makes the contents differ. Then the index tells, as it does for git.
 */
bool comparison_is_clean(const struct comparison *comparison, const struct side *side,
                         const char *name);
