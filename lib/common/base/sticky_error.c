/* The note of a failed look. */
#include "common/base/sticky_error.h"

static _Thread_local int noted;

void sticky_error_note(void)
{
    if (errno == ENOMEM || errno == EIO || errno == EMFILE || errno == ENFILE || errno == ENOSPC ||
        errno == ESTALE)
        noted = errno;
}

void sticky_error_reset(void)
{
    noted = 0;
}

int sticky_error_check(const char *what, sbx_error **err)
{
    if (!noted)
        return 0;
    errno = noted;
    return fail_errno(err, "cannot %s", what);
}
