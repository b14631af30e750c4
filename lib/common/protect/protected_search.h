/* The steps of a search for protected files. protected.c says where to take them. */
#pragma once

#include "common/base/text_set.h"
#include "common/host/git.h"
#include "common/protect/protected.h"

/* A folder with a HEAD. Both its working tree and its repository lead to it. */
struct git_folder {
    const char *path;
    const char *common; /* The folder with the objects. */
    git_settings settings;
};

struct protected_search {
    struct arena *arena;
    const struct plan *plan;
    const struct search_hooks *hooks;
    struct protected_view *found;
    int depth; /* How many of git's files have led here from the top of a mount. */
    size_t steps;
    struct text_set visited;
    struct text_set listed, witnessed;  /* The paths of `found->files` and `found->witnesses`. */
    VEC(struct git_folder) git_folders; /* Those that have been read. */
    strings names;                      /* The lines of data/protected.txt. */
    git_settings user_settings;         /* From outside any repository, with their includes. */
};

/* protected_search.c */
/* Has the search done again once `path` changes. A missing file is covered by its folder. */
void search_witness(struct protected_search *search, const char *path);
/* As lstat, but a command cannot hide a file by taking the search permission off its folder. */
int search_look(struct protected_search *search, const char *path, struct stat *status);
/* Lists `path` if it exists and a command could write it, together with what it leads to. */
void search_protect(struct protected_search *search, const char *path, enum protected_kind kind);
void search_protect_in(struct protected_search *search, const char *folder, const char *name,
                       enum protected_kind kind);
/* The real path of `path`, or NULL if it is missing. The links on the way are protected. */
const char *search_follow(struct protected_search *search, const char *path);
/* Counts a step. A bound that is reached, here or below, is noted in `unsearched`. */
bool search_may_go_on(struct protected_search *search, const char *path);
/* Returns true only once for each path in a project, so that pointers in a circle end. */
bool search_first_visit(struct protected_search *search, const char *path);

struct listing {
    strings names, folders, links; /* The last two are whole paths. */
    bool is_whole;
};

/* Reads a folder that is no link. With `only_if_small`, a large one is left unread. */
struct listing search_list(struct protected_search *search, const char *folder, bool only_if_small);

/* protected_settings.c */
/* Adds the settings of one of git's configuration files, and protects and reads its includes. */
void search_read_settings(struct protected_search *search, const char *file,
                          git_settings *settings);
/* Protects the hooks and programs that the settings name. `tree` is NULL if there is none. */
void search_follow_settings(struct protected_search *search, const git_settings *settings,
                            const char *tree);
/* Protects a folder of hooks, and what its links lead to. */
void search_protect_hooks(struct protected_search *search, const char *folder,
                          enum protected_kind kind);
