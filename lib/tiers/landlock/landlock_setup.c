/* The landlock tier, in init: there is no namespace, only rules on the host's own paths. */
#include "tiers/landlock/landlock_setup.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/rights.h"
#include "init/cpus.h"
#include "init/privileges.h"

#include <sys/prctl.h>

/*
 * The plan has real paths, so a link on the way to the caller's files was swapped in since it was
 * made. That is checked after the open, because an outer filter may refuse openat2.
 */
static int open_granted(struct inside *inside, const struct mount *mount)
{
    struct arena *arena = &inside->arena;
    cleanup_fd int fd = open(mount->target, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (mount->flags & MOUNT_CALLERS) {
        const char *link = path_through_fd(arena, fd);
        if (!equal(path_link(arena, AT_FDCWD, link), mount->target))
            return fail_with(ELOOP);
    }
    return fd_take(&fd);
}

static int grant(struct inside *inside, const struct mount *mount)
{
    struct stat status;
    cleanup_fd int fd = open_granted(inside, mount);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        return -1;
    unsigned flags = mount->flags;
    if (S_ISDIR(status.st_mode))
        flags |= MOUNT_IS_FOLDER;
    return ruleset_grant(&inside->ruleset, fd, flags);
}

static int leave_root(const struct identity *identity, sbx_error **err)
{
    /* The change of identity takes away the right to do this. A container may not have given it. */
    if (rights_narrow_bounding_set(NO_CAPABILITIES) < 0 && errno != EPERM)
        return fail_errno(err, "cannot empty the capability bounding set");
    return become(identity->host_uid, identity->host_gid, err);
}

int setup_shared_host(struct inside *inside, sbx_error **err)
{
    const struct plan *plan = inside->plan;
    struct limits_inside limits = {0};
    /* With no pid namespace, init itself must adopt the orphans, and kill them when it ends. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot become a subreaper");
    inside->kills_at_exit = true;
    each (mount, plan->mounts)
        if (grant(inside, mount) < 0 && !(mount->flags & MOUNT_OPTIONAL))
            return fail_errno(err, "cannot grant access to %s", mount->target);
    if (join_limits(inside, &limits, err) < 0)
        return -1;
    choose_cpus(inside);
    if (plan->identity.remapped)
        return leave_root(&plan->identity, err);
    return 0;
}
