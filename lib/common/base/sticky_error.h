/*
 * Searches take a file that they cannot look at for one that is not there. That is right for a
 * missing or forbidden file, and wrong when memory or the disk failed: something would go
 * unprotected. So the helpers that look and allocate note such a failure, for each thread as with
 * errno, and whoever acts on a search asks first.
 */
#pragma once

#include "common/base/error.h"

/* Notes errno, if it says that the answer is unknown. */
void sticky_error_note(void);
/* Notes that a library could not be loaded. `message` is a literal that names its package. */
void sticky_error_note_library(const char *message);

static inline bool sticky_error_if(bool failed)
{
    if (failed)
        sticky_error_note();
    return failed;
}
void sticky_error_reset(void);
/* Fails with "cannot WHAT" if anything was noted since the last reset. */
int sticky_error_check(const char *what, sbx_error **err);
