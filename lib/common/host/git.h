/* Reads just enough of git's files to know which of them matter. Git itself is never run. */
#pragma once

#include "common/base/arena.h"

struct git_setting {
    const char *key;        /* "section.name" in lower case, without a subsection. */
    const char *value;      /* A name that stands alone has the value "true". */
    const char *subsection; /* NULL if there is none. */
};

typedef VEC(struct git_setting) git_settings;

void git_config_parse(struct arena *arena, const char *text, git_settings *settings);
/* Fails with errno, and adds no settings, if the file cannot be read. */
int git_config_read(struct arena *arena, const char *path, git_settings *settings);
/* The last value of `key`, or NULL. */
const char *git_config_get(const git_settings *settings, const char *key);

/* The files that the user's git may read besides a repository's own. `home` may be NULL. */
strings git_user_files(struct arena *arena, const char *home);

/* Whether git would take `folder` itself for a repository, as it does ".git". */
bool git_is_repository(struct arena *arena, const char *folder);
/* The real path that a one-line file such as ".git" or "commondir" leads to, or NULL. */
const char *git_pointer(struct arena *arena, const char *file, const char *prefix);
/* The repository of a worktree or submodule, if it lies outside and points back. Else NULL. */
const char *git_outer_repository(struct arena *arena, const char *workspace);
/* The working tree of the real path REPOSITORY/worktrees/NAME, if it is still there. Else NULL. */
const char *git_linked_worktree(struct arena *arena, const char *folder);
