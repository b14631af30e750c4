/* What sbx-ctl gives to each of its verbs. */
#pragma once

#include "common/base/base.h"

#include <sandbox/sandbox.h>

enum flag {
    NO_FLAG = 0,
    PROJECT = 1 << 0,
    PRINT = 1 << 1,
    WRAP = 1 << 2,
    SUMMARY = 1 << 3,
    PATCH = 1 << 4,
    YES = 1 << 5,
    FORCE = 1 << 6,
    REST = 1 << 7,
    IMAGE = 1 << 8,
    JSON = 1 << 9,
    NO_CHECK = 1 << 20,
    SHELL = 1 << 21,
    REMOVE = 1 << 22,
    UNWRAP = 1 << 23,
};

struct verb_arguments {
    const char **operands; /* The verb's own words come first, and NULL last. */
    int count;
    unsigned flags;
    const char *name;        /* The value of --wrap, --unwrap or --image. */
    const char *const *rest; /* What follows "--", or NULL. */
};

/* Returns a negative number for a failure. */
typedef int verb_function(const struct verb_arguments *arguments, sbx_error **error);

/* Prints and frees a text from the library. NULL means that the call which made it failed. */
static inline int show(char *text)
{
    if (!text)
        return -1;
    int result = fputs(text, stdout);
    free(text);
    if (result < 0)
        return -1;
    return 0;
}

static inline void show_progress(const char *line, void *context)
{
    (void)context;
    fprintf(stderr, "sbx-ctl: %s\n", line);
}

/* changes_verbs.c */
verb_function verb_diff, verb_apply, verb_discard, verb_log, verb_undo, verb_fork;
