/* The file systems that inotify can be trusted on, and sbx's share of the user's watches. */
#include "common/host/inotify_use.h"

#include "common/base/file.h"

#include <linux/magic.h>

#define ZFS_TYPE 0x2fc12fc1UL
#define BCACHEFS_TYPE 0xca451a4eUL
enum { WATCHES_MAX = 65536 };

bool file_system_is_local(unsigned long type)
{
    static const unsigned long types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                          F2FS_SUPER_MAGIC, TMPFS_MAGIC,     ZFS_TYPE,
                                          BCACHEFS_TYPE,    SQUASHFS_MAGIC,  OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < COUNT(types); i++)
        if (types[i] == type)
            return true;
    return false;
}

size_t inotify_share_of_watches(void)
{
    char limit[32];
    if (file_read_short(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", limit, sizeof limit) < 0)
        return 0;
    return smaller(strtoull(limit, NULL, 10) / 4, WATCHES_MAX);
}
