/* mount(2) on descriptors, by way of /proc/self/fd. */
#include "init/old_mounts.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/mount_calls.h"

#include <linux/openat2.h>
#include <mntent.h>
#include <sys/statvfs.h>

static unsigned long flags_for(unsigned attributes)
{
    unsigned long flags = 0;
    if (attributes & MOUNT_ATTR_RDONLY)
        flags |= MS_RDONLY;
    if (attributes & MOUNT_ATTR_NOSUID)
        flags |= MS_NOSUID;
    if (attributes & MOUNT_ATTR_NODEV)
        flags |= MS_NODEV;
    if (attributes & MOUNT_ATTR_NOEXEC)
        flags |= MS_NOEXEC;
    return flags;
}

/* A remount sets every flag anew, so those in force are named again. */
static int remount(const char *path, unsigned attributes)
{
    struct statvfs now;
    if (statvfs(path, &now) < 0)
        return -1;
    unsigned long kept = now.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
    return mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | kept | flags_for(attributes), NULL);
}

static int remount_listed(FILE *table, const char *top, unsigned attributes)
{
    for (const struct mntent *entry = getmntent(table); entry; entry = getmntent(table))
        if (path_below(entry->mnt_dir, top) && remount(entry->mnt_dir, attributes) < 0)
            return -1;
    return 0;
}

static int remount_below(const char *top, unsigned attributes)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return -1;
    int result = remount_listed(table, top, attributes);
    endmntent(table);
    return result;
}

int old_restrict(int tree, bool recursive, unsigned attributes)
{
    cleanup_arena struct arena arena = {0};
    const char *top = path_of_fd(&arena, tree);
    if (!top)
        return -1;
    if (remount(path_through_fd(&arena, tree), attributes) < 0)
        return -1;
    if (recursive && is_folder(top))
        return remount_below(top, attributes);
    return 0;
}

static int mount_at(const char *source, const char *type, unsigned long flags, const char *options,
                    int dir, const char *name)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int target = open_resolved(dir, name, O_PATH, RESOLVE_NO_SYMLINKS);
    if (target < 0)
        return -1;
    /* Without /proc/self, ENOENT would pass for a path that is missing and so needs no guard. */
    if (access("/proc/self/fd", F_OK) < 0)
        return fail_with(ENOSYS);
    return mount(source, path_through_fd(&arena, target), type, flags, options);
}

int old_bind(int source, unsigned attributes, int dir, const char *name)
{
    cleanup_arena struct arena arena = {0};
    if (mount_at(path_through_fd(&arena, source), NULL, MS_BIND | MS_REC, NULL, dir, name) < 0)
        return -1;
    cleanup_fd int tree = open_resolved(dir, name, O_PATH, RESOLVE_NO_SYMLINKS);
    if (tree < 0)
        return -1;
    if (attributes && old_restrict(tree, true, attributes) < 0)
        return -1;
    return fd_take(&tree);
}

int old_create(const char *type, const char *options, unsigned attributes, int dir,
               const char *name)
{
    if (mount_at(type, type, flags_for(attributes), options, dir, name) < 0)
        return -1;
    /* A tmpfs goes to the keeper, and gVisor cannot send a descriptor that is only a path. */
    return open_resolved(dir, name, O_RDONLY, RESOLVE_NO_SYMLINKS);
}
