/*
 * Reads the upper layer or the workspace below a `root` descriptor. No link is followed, no mode
 * is changed, and nothing waits. Failures return -1 and leave errno.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

#define LAYER_OPAQUE "user.overlay.opaque"

/* A path that is missing, or lies behind a link or a file, gets a mode of 0. */
int layer_look(int root, const char *path, struct stat *status);
/* The sorted names in a folder. A folder that has just been removed has none. */
int layer_list(struct arena *arena, int root, const char *path, strings *names);
/* 1 if the folder was removed and made again, so that it hides all of the host's; otherwise 0. */
int layer_is_opaque(int root, const char *path);
/*
 * Overlayfs drops a folder's "impure" mark when the folder is first listed, and tar takes that for
 * a change. This does it earlier, and returns whether there was one.
 */
bool layer_drop_impure_mark(int root, const char *path);
/* Opens a regular file for reading. */
int layer_open(int root, const char *path);
/* Appends a file's bytes or a link's text. More than `limit` bytes is EFBIG. */
int layer_read(int root, const char *path, mode_t mode, struct buf *out, size_t limit);
/* Whether a file of this size holds what `second` does from `start` on. */
bool layer_same_bytes(int first, int second, off_t start, off_t size);
/* Whether two files, or two links, of one size could be read and hold the same. */
bool layer_same(int first_root, int second_root, const char *path, const struct stat *status);
