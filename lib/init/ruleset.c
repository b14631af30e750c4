/* Builds a Landlock ruleset from mount flags. */
#include "init/ruleset.h"

#include "common/host/landlock.h"
#include "common/plan/plan.h"

int ruleset_create(struct ruleset *ruleset, unsigned abi)
{
    *ruleset = (struct ruleset){-1, landlock_file_rights(abi)};
    if (abi < LANDLOCK_USABLE)
        return 0;
    ruleset->fd = landlock_create(abi);
    if (ruleset->fd < 0)
        return -1;
    return 0;
}

int ruleset_create_without_files(struct ruleset *ruleset, unsigned abi)
{
    *ruleset = (struct ruleset){.fd = -1};
    if (abi < LANDLOCK_SCOPES)
        return 0;
    ruleset->fd = landlock_create_with(abi, 0);
    if (ruleset->fd < 0)
        return -1;
    return 0;
}

static int add_rule(const struct ruleset *ruleset, int fd, uint64_t rights)
{
    if (ruleset->fd < 0 || !ruleset->handled)
        return 0;
    return landlock_grant(ruleset->fd, fd, rights & ruleset->handled);
}

/* A socket that the sandbox made needs no right; one of the host must be mounted by name. */
int ruleset_grant(const struct ruleset *ruleset, int fd, unsigned flags)
{
    uint64_t rights = LANDLOCK_READ_FILE | LANDLOCK_READ_DIR;
    if (!(flags & MOUNT_NOEXEC))
        rights |= LANDLOCK_EXECUTE;
    if (flags & (MOUNT_WRITABLE | MOUNT_DEVICE))
        rights |= LANDLOCK_WRITE_FILE | LANDLOCK_TRUNCATE;
    if (flags & MOUNT_WRITABLE)
        rights |= LANDLOCK_CHANGE_FOLDER;
    if (flags & MOUNT_SOCKET)
        rights |= LANDLOCK_RESOLVE_UNIX;
    if (!(flags & MOUNT_IS_FOLDER))
        rights &= ~(uint64_t)(LANDLOCK_READ_DIR | LANDLOCK_CHANGE_FOLDER);
    return add_rule(ruleset, fd, rights);
}

void ruleset_grant_stream(const struct ruleset *ruleset, int fd)
{
    struct stat status;
    uint64_t rights = 0;
    if (fstat(fd, &status) < 0)
        return;
    if (!S_ISCHR(status.st_mode) && !S_ISREG(status.st_mode))
        return;
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    if (mode != O_WRONLY)
        rights |= LANDLOCK_READ_FILE;
    if (mode != O_RDONLY)
        rights |= LANDLOCK_WRITE_FILE | LANDLOCK_TRUNCATE;
    (void)add_rule(ruleset, fd, rights);
}

int ruleset_enforce(struct ruleset *ruleset)
{
    cleanup_fd int fd = fd_take(&ruleset->fd);
    if (fd < 0)
        return 0;
    return landlock_enforce(fd);
}
