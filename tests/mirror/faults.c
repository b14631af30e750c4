/* Stands between the mirror and libc, through the linker's --wrap. */
#include "mirror_test.h"

#include <signal.h>

struct faults faults;

static bool strikes(void)
{
    if (!faults.armed || !faults.calls_left)
        return false;
    faults.calls_left--;
    if (faults.calls_left)
        return false;
    if (faults.kills)
        raise(SIGKILL);
    errno = EIO;
    return true;
}

#define WRAP(type, name, parameters, arguments, fails)                                             \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return (fails) ? -1 : __real_##name arguments;                                             \
    }

static bool refuses_tmpfile(int flags)
{
    if (!faults.lacks_tmpfile || (flags & O_TMPFILE) != O_TMPFILE)
        return false;
    errno = EOPNOTSUPP;
    return true;
}

static bool count_look(void)
{
    faults.looks++;
    return false;
}

/* clang-format off */
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), strikes())
WRAP(int, fdatasync, (int fd), (fd), strikes())
WRAP(int, mkdirat, (int dir, const char *name, mode_t mode), (dir, name, mode), strikes())
WRAP(int, unlinkat, (int dir, const char *name, int flags), (dir, name, flags), strikes())
WRAP(int, symlinkat, (const char *to, int dir, const char *name), (to, dir, name), strikes())
WRAP(int, linkat, (int a, const char *from, int b, const char *to, int flags),
     (a, from, b, to, flags), strikes())
WRAP(int, renameat, (int a, const char *from, int b, const char *to), (a, from, b, to), strikes())
WRAP(int, renameat2, (int a, const char *from, int b, const char *to, unsigned flags),
     (a, from, b, to, flags), strikes())
WRAP(int, openat64, (int dir, const char *name, int flags, mode_t mode), (dir, name, flags, mode),
     refuses_tmpfile(flags))
WRAP(int, file_look, (int dir, const char *name, struct stat *status), (dir, name, status),
     count_look())
/* clang-format on */
