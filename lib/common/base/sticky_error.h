/*
 * Searches take a file that they cannot look at for one that is not there. That is right for a
 * missing or forbidden file, and wrong when memory or the disk failed: something would go
 * unprotected. So the helpers that look and allocate note such a failure, for each thread as with
 * errno, and whoever acts on a search asks first.
 */
#pragma once

#include "common/base/error.h"

/* Notes errno, if it says that the answer is unknown. */
void doubt_note(void);

static inline bool doubt_if(bool failed)
{
    if (failed)
        doubt_note();
    return failed;
}
void doubt_reset(void);
/* Fails with "cannot WHAT" if anything was noted since the last reset. */
int doubt_check(const char *what, sbx_error **err);
