/* Writes a private new file, and gives it its owner, group and ACL before it gets its name. */
#include "admin/hosts/replace.h"

#include "common/base/file.h"
#include "common/base/random.h"

#include <sys/xattr.h>

#define ACL_NAME "system.posix_acl_access"

static bool has_no_acl(void)
{
    return errno == ENODATA || errno == ENOTSUP;
}

int permissions_read(struct arena *arena, const char *path, struct permissions *permissions)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -1;
    *permissions = (struct permissions){status.st_mode & 0666, status.st_uid, status.st_gid};
    void *acl = arena_alloc(arena, XATTR_SIZE_MAX);
    if (!acl)
        return -1;
    ssize_t size = getxattr(path, ACL_NAME, acl, XATTR_SIZE_MAX);
    if (size < 0 && has_no_acl())
        return 0;
    if (size < 0)
        return -1;
    permissions->acl = acl;
    permissions->acl_size = (size_t)size;
    return 0;
}

static int grant(int fd, const struct permissions *permissions)
{
    /* The folder may have given the file an ACL of its own. */
    if (fremovexattr(fd, ACL_NAME) < 0 && !has_no_acl())
        return -1;
    uid_t owner = geteuid() == 0 ? permissions->uid : geteuid();
    if (fchown(fd, owner, permissions->gid) < 0) {
        /* What the old group was allowed must not pass to another, so the file stays private. */
        if (errno == EPERM || errno == EINVAL)
            return 0;
        return -1;
    }
    if (permissions->acl)
        return fsetxattr(fd, ACL_NAME, permissions->acl, permissions->acl_size, 0);
    return fchmod(fd, permissions->mode);
}

static int fill_and_rename(int fd, const char *temporary, const char *path, const struct buf *text,
                           const struct permissions *permissions)
{
    if (fd_write_all(fd, text->data, text->length) < 0)
        return -1;
    if (permissions && grant(fd, permissions) < 0)
        return -1;
    if (fsync(fd) < 0)
        return -1;
    return rename(temporary, path);
}

int replace_as(const char *path, const struct buf *text, const struct permissions *permissions)
{
    cleanup_arena struct arena arena = {0};
    char token[13];
    if (random_token(token, sizeof token) < 0)
        return -1;
    /* If a kill leaves the file behind, sandboxes hide it by this ending. */
    const char *temporary = arena_printf(&arena, "%s.%s.tmp", path, token);
    cleanup_fd int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (fill_and_rename(fd, temporary, path, text, permissions) == 0)
        return 0;
    int code = errno;
    unlink(temporary);
    return fail_with(code);
}
