/* Idmapped mounts, through which a root caller's command is the owner of the caller's files. */
#include "common/base/proc.h"
#include "init/mount_api.h"
#include "init/userns.h"

#include <sched.h>

void owner_map_close(struct owner_map *map)
{
    fd_close(&map->userns);
}

/* A namespace needs a process to be made by. This one ends at once, and stays until reaped. */
static int hold_namespace(void *unused)
{
    (void)unused;
    return 0;
}

static int map_and_open(pid_t holder, const struct identity *mapping)
{
    char path[48];
    if (userns_map(holder, mapping, NULL) < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/%d/ns/user", holder);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns a new user namespace with these maps, in which no process runs. */
static int make_namespace(const struct identity *mapping)
{
    _Alignas(64) char stack[32 * 1024];
    cleanup_fd int pidfd = -1;
    pid_t holder = process_clone(hold_namespace, stack + sizeof stack,
                                 CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PIDFD,
                                 NULL, &pidfd);
    if (holder < 0)
        return -1;
    int userns = map_and_open(holder, mapping);
    int code = errno;
    process_reap(pidfd);
    errno = code;
    return userns;
}

static bool maps_owner(const struct owner_map *map, const struct stat *owner)
{
    if (map->userns < 0)
        return false;
    return map->uid == owner->st_uid && map->gid == owner->st_gid;
}

static int map_owner(int tree, const struct identity *identity, struct owner_map *map)
{
    struct stat owner;
    if (fstat(tree, &owner) < 0)
        return -1;
    if (!maps_owner(map, &owner)) {
        struct identity mapping = {.uid = owner.st_uid,
                                   .gid = owner.st_gid,
                                   .host_uid = identity->host_uid,
                                   .host_gid = identity->host_gid};
        owner_map_close(map);
        *map = (struct owner_map){make_namespace(&mapping), owner.st_uid, owner.st_gid};
    }
    if (map->userns < 0)
        return -1;
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)map->userns};
    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change);
}

static int cannot_clone(const char *path, sbx_error **err)
{
    bool denied = errno == EPERM;
    error_set_errno(err, "cannot mount %s", path);
    if (denied)
        return fail_advice(err, "mapping its owner needs CAP_SYS_ADMIN; --host-root keeps "
                                "uid 0 on the host instead");
    return -1;
}

int tree_clone_owned(const char *path, unsigned flags, const struct identity *identity,
                     struct owner_map *map, sbx_error **err)
{
    cleanup_fd int tree = tree_clone_exactly(path, true, mount_attributes(flags));
    if (tree < 0)
        return cannot_clone(path, err);
    /* The layers of an overlay are mapped already. */
    if (flags & MOUNT_OVERLAID)
        return fd_take(&tree);
    if (map_owner(tree, identity, map) < 0 && (flags & MOUNT_WRITABLE)) {
        error_set_errno(err, "cannot let an unprivileged command write to %s", path);
        return fail_advice(err, "its file system, or one mounted in it, cannot map owners; "
                                "--host-root keeps uid 0 on the host instead");
    }
    return fd_take(&tree);
}
