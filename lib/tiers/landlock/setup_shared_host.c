/* The landlock tier's set-up: no namespace, only rules on the host's own paths. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/rights.h"
#include "init/privileges.h"

#include <sys/prctl.h>

/*
 * The plan has real paths, so a link on the way to the caller's files was swapped in since. That is
 * checked afterwards, because this tier may run under a filter that has no openat2.
 */
static int open_granted(struct inside *inside, const struct mount *mount)
{
    cleanup_fd int fd = open(mount->target, O_PATH | O_CLOEXEC);
    if (fd >= 0 && (mount->flags & MOUNT_CALLERS) &&
        !equal(path_link(&inside->arena, AT_FDCWD,
                         arena_printf(&inside->arena, "/proc/self/fd/%d", fd)),
               mount->target))
        return errno = ELOOP, -1;
    return fd_take(&fd);
}

static int grant(struct inside *inside, const struct mount *mount, sbx_error **err)
{
    struct stat status;
    cleanup_fd int fd = open_granted(inside, mount);
    if (fd >= 0 && fstat(fd, &status) == 0 &&
        ruleset_grant(&inside->ruleset, fd,
                      mount->flags | (S_ISDIR(status.st_mode) ? MOUNT_IS_FOLDER : 0)) == 0)
        return 0;
    return mount->flags & MOUNT_OPTIONAL
               ? 0
               : fail_errno(err, "cannot grant access to %s", mount->target);
}

int setup_shared_host(struct inside *inside, sbx_error **err)
{
    const struct identity *identity = &inside->plan->identity;
    struct limits_inside limits = {0};
    /* Orphans come to init, as they would to process 1. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot become a subreaper");
    each (mount, inside->plan->mounts)
        if (grant(inside, mount, err) < 0)
            return -1;
    if (join_limits(inside, &limits, err) < 0)
        return -1;
    choose_cpus(inside);
    if (!identity->remapped)
        return 0;
    /* Before the change of identity, which takes away the right to do it. */
    if (rights_narrow_bounding_set(NO_CAPABILITIES) < 0 && errno != EPERM)
        return fail_errno(err, "cannot empty the capability bounding set");
    return become(identity->host_uid, identity->host_gid, err);
}
