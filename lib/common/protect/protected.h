/* Finds, in the writable mounts, the files that the host later runs on its own. */
#pragma once

#include "common/plan/plan.h"
#include "common/protect/witnesses.h"

/* It says which versions of a file are harmless. Stores hold these numbers, so only add to them. */
enum protected_kind {
    PROTECTED_FILE = 0,      /* Such as an editor's settings, or a program that git runs. */
    PROTECTED_CONFIG = 1,    /* Git's settings. */
    PROTECTED_HOOKS = 2,     /* A repository's own folder of hooks. */
    PROTECTED_POINTER = 3,   /* A ".git" that is a file. */
    PROTECTED_COMMONDIR = 4, /* From a linked worktree's folder to its repository. */
    PROTECTED_BACKLINK = 5,  /* From that folder to the worktree. */
    PROTECTED_TODO = 6,      /* What is left of a rebase. */
    PROTECTED_STRATEGY = 7,  /* Names the program that a rebase or a cherry-pick merges with. */
    PROTECTED_REDIRECT = 8,  /* By being there, it makes git obey other files. */
    PROTECTED_OWN = 9,       /* One of sbx's own files, which sbx itself may create. */
    PROTECTED_OWN_FOLDER = 10
};

static inline bool protected_is_gits_own(enum protected_kind kind)
{
    return kind != PROTECTED_FILE && kind != PROTECTED_OWN && kind != PROTECTED_OWN_FOLDER;
}

struct protected_file {
    const char *path; /* On the host. */
    enum protected_kind kind;
    bool is_nested; /* It belongs to a repository or a package below the top of its mount. */
};

typedef VEC(struct protected_file) protected_list;

/* A working tree, the folder with its HEAD and index, and the one with its objects and refs. */
struct checkout {
    const char *tree, *folder, *common;
    bool is_nested;
};

/* What one search has seen. */
struct protected_view {
    protected_list files;
    VEC(struct checkout) checkouts;
    strings absent, listed; /* Missing files, and folders whose names were all looked at. */
    const char *unsearched; /* A path at which the search reached one of its bounds, or NULL. */
    struct witnesses witnesses;
};

/* Lets the keeper take part in a search. Each function may be NULL. */
struct search_hooks {
    /* It comes before the search reads the file, and may take the file away or change it. */
    void (*found)(void *context, const struct protected_file *file);
    /* The folder in which to keep what a large index says, or -1. */
    int (*cache_for)(void *context, const char *index);
    void *context;
};

/* Fills `view` as it goes. Only a search with `hooks`, which may be NULL, keeps witnesses. */
void protected_find(struct arena *arena, const struct plan *plan, const struct search_hooks *hooks,
                    struct protected_view *view);
/* The mount with all of `flags` through which a command can write the host's `path`, or NULL. */
const struct mount *writable_mount_around(const struct plan *plan, const char *path,
                                          unsigned flags);
/* Whether --unprotect names `path` or a folder above it. */
bool protected_is_lifted(const struct plan *plan, const char *path);
/* Whether a path within a project, at any depth, is or lies in a protected file. */
bool protected_name(const char *path);

/* A line of data/protected.txt, without the slash that keeps it to the top of a project. */
static inline const char *protected_pattern(const char *line)
{
    return line + strspn(line, "/");
}
