/*
 * A search treats a file that it cannot look at as missing. That is right for a missing or
 * forbidden file. It is wrong when memory or the disk failed: a file would go unprotected. So the
 * helpers that look and allocate note such a failure, for each thread as with errno. Call
 * sticky_error_reset before a search, and sticky_error_check before acting on its result.
 */
#pragma once

#include "common/base/error.h"

/* Notes errno, if it means a lack of resources or a failing disk. */
void sticky_error_note(void);
/* Notes that a library could not be loaded. `message` is a literal that names its package. */
void sticky_error_note_library(const char *message);

/* Notes errno if `failed` holds, and returns `failed`. */
static inline bool sticky_error_if(bool failed)
{
    if (failed)
        sticky_error_note();
    return failed;
}

void sticky_error_reset(void);
/* Fails with "cannot WHAT" if anything was noted since the last reset. */
int sticky_error_check(const char *what, sbx_error **err);
