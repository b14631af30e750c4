/* The steps of a search for protected files. protected.c says where to take them. */
#pragma once

#include "common/protect/protected.h"

#include <sys/stat.h>

/* What happens to a protected file that turns out to be new: see struct protected_file. */
enum if_new { REPORT_IF_NEW, SET_ASIDE_IF_NEW };

struct protected_search {
    struct arena *arena;
    const struct plan *plan;
    struct protected_view found;
    strings visited;
};

/* The mount with all of `flags` through which a command can write the host's `path`, or NULL. */
const struct mount *search_writable_around(const struct plan *plan, const char *path,
                                           unsigned flags);
/* As lstat, but a command cannot hide a file by taking the search permission off its folder. */
int search_look(struct protected_search *search, const char *path, struct stat *status);
/* Whether the path is listed already, or --unprotect lifts it. */
bool search_is_settled(const struct protected_search *search, const char *path);
void search_add(struct protected_search *search, const char *path, enum if_new if_new);
/* Notes that a file which would redirect is missing at `path`, unless one is there. */
void search_remember_absent(struct protected_search *search, const char *path);
/* Lists `path` if it exists and a command could write it, together with what it leads to. */
void search_protect(struct protected_search *search, const char *path, enum if_new if_new);
void search_protect_in(struct protected_search *search, const char *folder, const char *name,
                       enum if_new if_new);
/* A bound that is reached, here or in search_subfolders, is noted in `found.unsearched`. */
bool search_is_too_deep(struct protected_search *search, const char *path, int depth);
/* Returns true only once for each path in a project, so that pointers in a circle end. */
bool search_first_visit(struct protected_search *search, const char *path, int depth);
strings search_subfolders(struct protected_search *search, const char *folder);
