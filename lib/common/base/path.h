/* Paths as text. */
#pragma once

#include "common/base/arena.h"

/* As many links as the kernel follows in one path. */
enum { PATH_LINKS_MAX = 40 };

/* What follows `folder` in `path` ("" or "/rest"), or NULL if the path is not in or at it. */
const char *path_within(const char *path, const char *folder);
/* Whether `path` is strictly below `folder`. */
bool path_below(const char *path, const char *folder);
/* Whether either lies in or at the other. */
bool paths_overlap(const char *a, const char *b);
/* What follows the last slash, or all of a path without one. */
const char *path_name(const char *path);
/* What precedes the last slash: "/" for "/a", and "" for "a". */
const char *path_parent(struct arena *arena, const char *path);
const char *path_join(struct arena *arena, const char *folder, const char *rest);
/* An absolute path without ".", ".." and repeated slashes; a relative one starts at `base`. */
const char *path_clean(struct arena *arena, const char *base, const char *path);
/* realpath, or NULL with errno. */
const char *path_real(struct arena *arena, const char *path);
/* As path_real, but the end of the path need not exist. */
const char *path_real_so_far(struct arena *arena, const char *path);
/* The text of a link, or NULL with errno. */
const char *path_link(struct arena *arena, int dir, const char *path);
/* A path in /proc that leads to the open file, for a call that takes no descriptor. */
const char *path_through_fd(struct arena *arena, int fd);
/* Where the kernel says that the open file is now, or NULL with errno. */
const char *path_of_fd(struct arena *arena, int fd);

enum plain_path {
    PATH_PLAIN,         /* It exists, and no link lies on the way. */
    PATH_PLAIN_MISSING, /* A name is missing before any link comes. errno is ENOENT. */
    PATH_NOT_PLAIN      /* Only following it name by name can tell. */
};

/* Asks the kernel once about a whole path. A start resolves hundreds, and nearly all are plain. */
enum plain_path path_classify(const char *path);
