/* Wrappers for open_tree, fsmount and move_mount. */
#include "init/mount_api.h"

#include "common/base/file.h"

#include <linux/openat2.h>

unsigned mount_attributes(unsigned flags)
{
    unsigned attributes = MOUNT_ATTR_NOSUID;
    if (!(flags & MOUNT_WRITABLE))
        attributes |= MOUNT_ATTR_RDONLY;
    if (flags & MOUNT_NOEXEC)
        attributes |= MOUNT_ATTR_NOEXEC;
    if (!(flags & MOUNT_DEVICE))
        attributes |= MOUNT_ATTR_NODEV;
    return attributes;
}

static unsigned path_flags(bool recursive)
{
    if (recursive)
        return AT_EMPTY_PATH | AT_RECURSIVE;
    return AT_EMPTY_PATH;
}

int tree_restrict(int tree, bool recursive, unsigned attributes)
{
    /* A copy of a shared mount is its peer, so mounts would travel to and from the host. */
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    return mount_setattr(tree, "", path_flags(recursive), &change, sizeof change);
}

int tree_clone(int dir, const char *path, bool recursive, unsigned attributes)
{
    cleanup_fd int tree =
        open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | path_flags(recursive));
    if (tree < 0)
        return -1;
    if (tree_restrict(tree, recursive, attributes) < 0)
        return -1;
    return fd_take(&tree);
}

int tree_clone_as_peer(int source, unsigned attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    cleanup_fd int tree =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | path_flags(true));
    if (tree < 0)
        return -1;
    if (mount_setattr(tree, "", path_flags(true), &change, sizeof change) < 0)
        return -1;
    return fd_take(&tree);
}

int tree_clone_exactly(const char *path, bool recursive, unsigned attributes)
{
    cleanup_fd int source = open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (source < 0)
        return -1;
    return tree_clone(source, "", recursive, attributes);
}

static int set_option(int context, const char *key, const char *value)
{
    if (!*value)
        return fsconfig(context, FSCONFIG_SET_FLAG, key, NULL, 0);
    return fsconfig(context, FSCONFIG_SET_STRING, key, value, 0);
}

int tree_create(const char *type, const char *const *options, unsigned attributes)
{
    cleanup_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    if (set_option(context, "source", type) < 0)
        return -1;
    for (; options[0]; options += 2)
        if (set_option(context, options[0], options[1]) < 0)
            return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

int tree_attach(int tree, int dir, const char *name)
{
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH;
    if (!*name)
        flags |= MOVE_MOUNT_T_EMPTY_PATH;
    return move_mount(tree, "", dir, name, flags);
}

int tree_overlay_here(int lower, unsigned attributes)
{
    if (mkdir("lower", 0700) < 0)
        return -1;
    if (mkdir("upper", 0755) < 0)
        return -1;
    if (mkdir("work", 0700) < 0)
        return -1;
    if (tree_attach(lower, AT_FDCWD, "lower") < 0)
        return -1;
    return tree_create(
        "overlay",
        WORDS("lowerdir", "lower", "upperdir", "upper", "workdir", "work", "userxattr", ""),
        attributes);
}
