/*
 * A mask is a mount, and Linux moves a mount along when the host renames the file under it. So in a
 * session that file still looks empty under its new name, and each command must be told.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/protect/protect_parts.h"

#include <linux/openat2.h>

static bool is_held(const struct masked_files *held, int fd)
{
    for (size_t i = 0; i < held->count; i++)
        if (fd_same_file(held->fds[i], fd))
            return true;
    return false;
}

void moved_masks_hold(struct protector *protector)
{
    struct masked_files *held = &protector->masked_files;
    if (!protector->plan->keeper.outlives_commands)
        return;
    each (path, protector->masks) {
        if (held->count == COUNT(held->fds))
            return;
        cleanup_fd int fd =
            open_resolved(AT_FDCWD, *path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
        if (fd >= 0 && !is_held(held, fd))
            held->fds[held->count++] = fd_take(&fd);
    }
}

static bool is_masked_by_name(const struct protector *protector, const char *path)
{
    each (mask, protector->masks)
        if (path_within(path, *mask))
            return true;
    return false;
}

static bool was_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_nlink == 0;
}

void moved_masks_tell(struct protector *protector)
{
    cleanup_arena struct arena arena = {0};
    struct masked_files *held = &protector->masked_files;
    size_t kept = 0;
    for (size_t i = 0; i < held->count; i++) {
        int fd = held->fds[i];
        if (was_removed(fd)) {
            close(fd);
            continue;
        }
        held->fds[kept++] = fd;
        const char *path = path_of_fd(&arena, fd);
        if (!path || is_masked_by_name(protector, path))
            continue;
        if (writable_mount_around(protector->plan, path, 0))
            news_note(protector,
                      "%s had a hidden name until the host renamed it, so in this session it still "
                      "looks empty, to git too (open a new session)",
                      news_path(protector, path));
    }
    held->count = kept;
}
