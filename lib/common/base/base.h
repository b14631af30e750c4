/* Small macros and scope-bound clean-up that every other file uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Sets errno and returns -1, as a failed system call does. */
static inline int fail_with(int code)
{
    errno = code;
    return -1;
}

/* Returns `text`, or `fallback` if `text` is NULL. */
static inline const char *text_or(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

/* The ending of a regular English noun that follows `count`. */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Closes *fd if it is open, and keeps errno for the failure that is being handled. */
static inline void fd_close(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

/* Moves a descriptor out of a variable that would close it. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}

static inline void dir_close(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    errno = saved;
}

#define cleanup_fd __attribute__((cleanup(fd_close)))
#define cleanup_free __attribute__((cleanup(free_indirect)))
#define cleanup_dir __attribute__((cleanup(dir_close)))

/* NULL equals nothing, not even NULL. */
static inline bool equal(const char *a, const char *b)
{
    if (!a || !b)
        return false;
    return strcmp(a, b) == 0;
}

/* Returns what follows `prefix` in `text`, or NULL if the text starts otherwise. */
static inline const char *after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(text, prefix, length) != 0)
        return NULL;
    return text + length;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* The position of `word` in a NULL-terminated list, or -1. */
static inline int index_of(const char *const *list, const char *word)
{
    for (int i = 0; list[i]; i++)
        if (equal(list[i], word))
            return i;
    return -1;
}

/* A NULL-terminated list of strings, which lives as long as the enclosing block. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
