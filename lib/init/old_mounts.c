/* mount(2) on descriptors, by way of /proc/self/fd. */
#include "init/old_mounts.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "init/mount_calls.h"

#include <linux/openat2.h>
#include <mntent.h>
#include <sys/statvfs.h>

static const char *spell(struct arena *arena, int fd)
{
    return arena_printf(arena, "/proc/self/fd/%d", fd);
}

static unsigned long flags_for(unsigned attributes)
{
    return (attributes & MOUNT_ATTR_RDONLY ? MS_RDONLY : 0) |
           (attributes & MOUNT_ATTR_NOSUID ? MS_NOSUID : 0) |
           (attributes & MOUNT_ATTR_NODEV ? MS_NODEV : 0) |
           (attributes & MOUNT_ATTR_NOEXEC ? MS_NOEXEC : 0);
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

int old_restrict(int tree, bool recursive, unsigned attributes)
{
    cleanup_arena struct arena arena = {0};
    const char *top = path_link(&arena, AT_FDCWD, spell(&arena, tree));
    if (!top || remount(spell(&arena, tree), attributes) < 0)
        return -1;
    FILE *table = recursive && is_folder(top) ? setmntent("/proc/self/mounts", "re") : NULL;
    if (!table)
        return recursive && is_folder(top) ? -1 : 0;
    int result = 0;
    for (const struct mntent *entry; result == 0 && (entry = getmntent(table));)
        if (path_below(entry->mnt_dir, top))
            result = remount(entry->mnt_dir, attributes);
    endmntent(table);
    return result;
}

static int attach(const char *source, const char *type, unsigned long flags, const char *options,
                  int dir, const char *name)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int target = open_resolved(dir, name, O_PATH, RESOLVE_NO_SYMLINKS);
    if (target < 0 || mount(source, spell(&arena, target), type, flags, options) < 0)
        return -1;
    /* gVisor cannot send a descriptor that is only a path, and a tmpfs goes to the keeper. */
    return open_resolved(dir, name, type ? O_RDONLY : O_PATH, RESOLVE_NO_SYMLINKS);
}

int old_bind(int source, unsigned attributes, int dir, const char *name)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int tree =
        source < 0 ? -1 : attach(spell(&arena, source), NULL, MS_BIND | MS_REC, NULL, dir, name);
    return tree < 0 || (attributes && old_restrict(tree, true, attributes) < 0) ? -1
                                                                                : fd_take(&tree);
}

int old_create(const char *type, const char *options, unsigned attributes, int dir,
               const char *name)
{
    return attach(type, type, flags_for(attributes), options, dir, name);
}
