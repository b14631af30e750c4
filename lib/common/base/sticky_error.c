/* Remembers, for each thread, a failure that left a search incomplete. */
#include "common/base/sticky_error.h"

static _Thread_local int noted_code;
static _Thread_local const char *noted_library;

void sticky_error_note(void)
{
    switch (errno) {
    case EIO:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
    case ESTALE:
        noted_code = errno;
        break;
    default:
        break;
    }
}

void sticky_error_note_library(const char *message)
{
    noted_library = message;
}

void sticky_error_reset(void)
{
    noted_code = 0;
    noted_library = NULL;
}

int sticky_error_check(const char *what, sbx_error **err)
{
    if (noted_library)
        return fail(err, ELIBACC, "cannot %s: %s", what, noted_library);
    if (!noted_code)
        return 0;
    errno = noted_code;
    return fail_errno(err, "cannot %s", what);
}
