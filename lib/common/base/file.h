/* Reading, writing and walking files. Failures return -1 and leave errno. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

/* Appends all that `fd` has. More than `limit` bytes is EFBIG. */
int fd_read_all(int fd, struct buf *out, size_t limit);
int fd_write_all(int fd, const void *data, size_t size);
/* Writes what a descriptor of any kind takes without blocking, or fails with EAGAIN. */
ssize_t fd_write_some(int fd, const char *data, size_t size);
/* Whether a read or write that failed with `code` may work later. */
bool fd_error_is_temporary(int code);
bool fd_same_file(int a, int b);
/* Copies a whole regular file, and keeps its holes. */
int fd_copy_sparse(int from, int to);
int fd_set_nonblocking(int fd);
/* For a program: opens /dev/null as each closed standard stream, so that nothing else becomes it.
 */
int fill_closed_streams(void);
/* A close-on-exec duplicate that is no standard stream. */
int fd_duplicate(int fd);
/* Copies from the position of `from` to its end. */
int fd_copy(int from, int to);
/* Fails with EFBIG if RLIMIT_FSIZE forbids a file of this size. Writing it would raise SIGXFSZ. */
int file_size_allowed(uint64_t size);
/* A memory file with the given contents, positioned at its start. */
int memory_file(const char *name, const void *data, size_t size);

/* Reads a regular file. It never waits on a FIFO or a device that somebody left in its place. */
int file_read(int dir, const char *path, struct buf *out, size_t limit);
/* Reads a short kernel file into `text`, with one read. */
int file_read_short(int dir, const char *path, char *text, size_t size);
/* Writes to an existing kernel file, with one write. */
int file_printf(int dir, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);
/* Replaces `path` whole or not at all. */
int file_replace(int dir, const char *path, const void *data, size_t size, mode_t mode);
/* Sets the mode of `path` itself, never of what a link leads to. */
int file_set_mode(int dir, const char *path, mode_t mode);
/* lstat and stat, for searches: see sticky_error.h. */
int file_look(int dir, const char *path, struct stat *status);
int file_follow(const char *path, struct stat *status);
bool file_exists(int dir, const char *path);
/* access, which leaves errno. */
bool file_permits(const char *path, int mode);
bool is_folder(const char *path);
/* The number after "KEY" at the start of a line of `text`, or 0. */
uint64_t keyed_number(const char *text, const char *key);

/* openat2 with the given RESOLVE_ flags. */
int open_resolved(int dir, const char *path, int flags, uint64_t resolve);
/* Opens `path` below `dir` without following any link. An empty path is `dir` itself. */
int open_beneath(int dir, const char *path, int flags);
/* Opens the folder that holds `path` in the same way, and points *name at the last component. */
int open_parent(int dir, const char *path, const char **name);
/* Lists a folder; the last component is not followed. */
DIR *dir_open(int dir, const char *path);
/* The next entry other than "." and "..". */
struct dirent *dir_next(DIR *dir);
/* The sorted names in a folder. */
int dir_names(struct arena *arena, int dir, const char *path, strings *names);
/* Whether an entry is a real folder, also where the file system gives no types. */
bool entry_is_folder(DIR *dir, const struct dirent *entry);

#define each_entry(entry, dir) for (struct dirent * entry; (dir) && (entry = dir_next(dir));)

/* mkdir -p. */
int make_folders(const char *path, mode_t mode);
/* rm -rf that follows no link, at any depth and whatever the modes. A missing path is success. */
int remove_tree(int dir, const char *name);
