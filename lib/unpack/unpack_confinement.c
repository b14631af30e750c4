/* The walls around libarchive: a changed root, Landlock, no capabilities, and a filter. */
#include "unpack/unpack_confinement.h"

#include "caller/filter/filter.h"
#include "common/host/landlock.h"
#include "common/host/rights.h"
#include "common/plan/plan.h"
#include "init/ruleset.h"

#include <sched.h>

/* seccomp-profiles/own/unpack.json lets modes and times change only on descriptors below this. */
enum { ARCHIVE_FD = 16 };

/*
 * fchmod works on any open descriptor whose file the user owns. An attacker must not use it to
 * publish the user's archive or, as root, to break the host's /dev/null.
 */
static int protect_descriptors(int *archive)
{
    int moved = fcntl(*archive, F_DUPFD, ARCHIVE_FD);
    if (moved < 0)
        return -1;
    fd_close(archive);
    *archive = moved;
    return close_range(STDIN_FILENO, STDERR_FILENO, 0);
}

/*
 * An ordinary user gets the right to chroot from a user namespace. It has no id map: new files
 * still belong to the user, and the namespace's capabilities apply to no file.
 */
static int change_root(int root)
{
    if (fchdir(root) < 0)
        return -1;
    if (chroot(".") == 0)
        return 0;
    if (unshare(CLONE_NEWUSER) < 0)
        return -1;
    return chroot(".");
}

static int enforce_landlock(int root, unsigned abi)
{
    struct ruleset ruleset;
    if (ruleset_create(&ruleset, abi) < 0)
        return -1;
    if (ruleset_grant(&ruleset, root, MOUNT_IS_FOLDER | MOUNT_WRITABLE | MOUNT_NOEXEC) < 0)
        return -1;
    return ruleset_enforce(&ruleset);
}

/* This program's table of built-in filters holds only its own. */
static int load_filter(void)
{
    const struct builtin_filter *own = &builtin_filters[0];
    program filter = {(struct sock_filter *)own->code, own->count};
    return rights_load_filter(&filter);
}

int unpack_confine(int *archive, int root, sbx_error **err)
{
    unsigned abi = landlock_abi();
    /* An older Landlock would let an attacker truncate any of the user's files. */
    bool landlock_suffices = abi >= LANDLOCK_TRUNCATION;

    if (protect_descriptors(archive) < 0)
        return fail_errno(err, "cannot arrange the unpacker's descriptors");
    if (change_root(root) < 0 && !landlock_suffices) {
        error_set_errno(err, "cannot confine the unpacker to the image's folder");
        return fail_advice(err, "allow user namespaces, or use Linux 6.2 or later with landlock "
                                "in its lsm= list");
    }
    if (rights_keep_only(NO_CAPABILITIES) < 0)
        return fail_errno(err, "cannot drop the unpacker's capabilities");
    if (enforce_landlock(root, abi) < 0)
        return fail_errno(err, "cannot enforce the unpacker's Landlock rules");
    if (load_filter() < 0)
        return fail_errno(err, "cannot load the unpacker's syscall filter");
    return 0;
}
