/* Wrappers for open_tree, fsmount and move_mount. */
#include "init/mount_api.h"

#include "common/base/file.h"

#include <linux/openat2.h>

unsigned mount_attributes(unsigned flags)
{
    return MOUNT_ATTR_NOSUID | (flags & MOUNT_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
           (flags & MOUNT_NOEXEC ? MOUNT_ATTR_NOEXEC : 0) |
           (flags & MOUNT_DEVICE ? 0 : MOUNT_ATTR_NODEV);
}

int tree_restrict(int tree, bool recursive, unsigned attributes)
{
    /* A copy of a shared mount is its peer: mounts would travel to and from the host. */
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    return mount_setattr(tree, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0), &change,
                         sizeof change);
}

int tree_clone(int dir, const char *path, bool recursive, unsigned attributes)
{
    cleanup_fd int tree = open_tree(dir, path,
                                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH |
                                        (recursive ? AT_RECURSIVE : 0));
    return tree < 0 || tree_restrict(tree, recursive, attributes) < 0 ? -1 : fd_take(&tree);
}

int tree_clone_exactly(const char *path, bool recursive, unsigned attributes)
{
    cleanup_fd int source = open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    return source < 0 ? -1 : tree_clone(source, "", recursive, attributes);
}

int tree_create(const char *type, const char *const *options, unsigned attributes)
{
    cleanup_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -1;
    for (; options[0]; options += 2)
        if (fsconfig(context, *options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
                     *options[1] ? options[1] : NULL, 0) < 0)
            return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

int tree_attach(int tree, int dir, const char *name)
{
    return move_mount(tree, "", dir, name,
                      MOVE_MOUNT_F_EMPTY_PATH | (*name ? 0 : MOVE_MOUNT_T_EMPTY_PATH));
}
