/* Builds a Landlock ruleset from mount flags. */
#include "init/ruleset.h"

#include "common/host/landlock.h"
#include "common/plan/plan.h"

#include <sys/syscall.h>

/* From <linux/landlock.h>, which is older on the build machine than the kernels that sbx meets. */
enum {
    EXECUTE = 1 << 0,
    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_DIR = 1 << 3,
    CHANGE_FOLDER = 0x3ff0, /* Every REMOVE_ and MAKE_ right, and REFER. */
    TRUNCATE = 1 << 14,
    RESOLVE_UNIX = 1 << 16,
    SCOPE_SOCKETS_AND_SIGNALS = 3,
    RULE_PATH_BENEATH = 1
};

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

struct __attribute__((packed)) path_rule {
    uint64_t allowed;
    int32_t fd;
};

int ruleset_create(struct ruleset *ruleset, unsigned abi)
{
    struct ruleset_attributes attributes = {
        .files = EXECUTE | WRITE_FILE | READ_FILE | READ_DIR | CHANGE_FOLDER |
                 (abi >= LANDLOCK_TRUNCATION ? TRUNCATE : 0) |
                 (abi >= LANDLOCK_SOCKET_PATHS ? RESOLVE_UNIX : 0),
        .scopes = abi >= LANDLOCK_SCOPES ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    *ruleset = (struct ruleset){-1, attributes.files};
    if (abi < LANDLOCK_USABLE)
        return 0;
    ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return ruleset->fd < 0 ? -1 : 0;
}

static int add_rule(const struct ruleset *ruleset, int fd, uint64_t rights)
{
    struct path_rule rule = {rights & ruleset->handled, fd};
    return ruleset->fd < 0
               ? 0
               : (int)syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH_BENEATH, &rule, 0);
}

/* A socket that the sandbox made needs no right; one of the host must be mounted by name. */
int ruleset_grant(const struct ruleset *ruleset, int fd, unsigned flags)
{
    uint64_t rights = READ_FILE | READ_DIR | (flags & MOUNT_NOEXEC ? 0 : EXECUTE);
    if (flags & (MOUNT_WRITABLE | MOUNT_DEVICE))
        rights |= WRITE_FILE | TRUNCATE;
    if (flags & MOUNT_WRITABLE)
        rights |= CHANGE_FOLDER;
    if (flags & MOUNT_SOCKET)
        rights |= RESOLVE_UNIX;
    if (!(flags & MOUNT_IS_FOLDER))
        rights &= ~(uint64_t)(READ_DIR | CHANGE_FOLDER);
    return add_rule(ruleset, fd, rights);
}

void ruleset_grant_stream(const struct ruleset *ruleset, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !(S_ISCHR(status.st_mode) || S_ISREG(status.st_mode)))
        return;
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    (void)add_rule(ruleset, fd,
                   (mode == O_WRONLY ? 0 : READ_FILE) |
                       (mode == O_RDONLY ? 0 : WRITE_FILE | TRUNCATE));
}

int ruleset_enforce(struct ruleset *ruleset)
{
    cleanup_fd int fd = fd_take(&ruleset->fd);
    return fd < 0 ? 0 : (int)syscall(SYS_landlock_restrict_self, fd, 0);
}
