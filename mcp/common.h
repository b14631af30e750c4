/* What every part of sbx-mcp uses. */
#pragma once

#include <sandbox/sandbox.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECOND UINT64_C(1000000)
#define NEVER UINT64_MAX
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Without memory the server cannot answer; its sandboxes end with it. */
static inline void *must(void *pointer)
{
    if (!pointer) {
        fputs("sbx-mcp: out of memory\n", stderr);
        _Exit(SBX_STATUS_FAILED);
    }
    return pointer;
}

static inline bool equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static inline uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000;
}

static inline void free_text(char **text)
{
    free(*text);
}

static inline void free_error(sbx_error **error)
{
    sbx_error_free(*error);
}

#define cleanup_text __attribute__((cleanup(free_text)))
#define cleanup_error __attribute__((cleanup(free_error)))
