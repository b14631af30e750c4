/* Which Landlock this kernel has, and its three system calls. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The ABI versions that bring what sbx uses. ABI 1 denies every rename across folders. */
enum {
    LANDLOCK_USABLE = 2,
    LANDLOCK_TRUNCATION = 3,
    LANDLOCK_SCOPES = 6,
    LANDLOCK_SOCKET_PATHS = 9
};

/* From <linux/landlock.h>, which is older on the build machine than the kernels that sbx meets. */
enum {
    LANDLOCK_EXECUTE = 1 << 0,
    LANDLOCK_WRITE_FILE = 1 << 1,
    LANDLOCK_READ_FILE = 1 << 2,
    LANDLOCK_READ_DIR = 1 << 3,
    LANDLOCK_CHANGE_FOLDER = 0x3ff0, /* Every REMOVE_ and MAKE_ right, and REFER. */
    LANDLOCK_TRUNCATE = 1 << 14,
    LANDLOCK_RESOLVE_UNIX = 1 << 16
};

/* 0 if the kernel has no Landlock. */
static inline unsigned landlock_abi(void)
{
    enum { ASK_VERSION = 1 };
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
    if (abi < 0)
        return 0;
    return (unsigned)abi;
}

/* The rights that a ruleset of this ABI denies unless they are granted. */
static inline uint64_t landlock_file_rights(unsigned abi)
{
    uint64_t rights = LANDLOCK_EXECUTE | LANDLOCK_WRITE_FILE | LANDLOCK_READ_FILE |
                      LANDLOCK_READ_DIR | LANDLOCK_CHANGE_FOLDER;
    if (abi >= LANDLOCK_TRUNCATION)
        rights |= LANDLOCK_TRUNCATE;
    if (abi >= LANDLOCK_SOCKET_PATHS)
        rights |= LANDLOCK_RESOLVE_UNIX;
    return rights;
}

/* A ruleset that also keeps signals and abstract sockets inside, where the ABI can. Or -1. */
static inline int landlock_create_with(unsigned abi, uint64_t file_rights)
{
    enum { SCOPE_SOCKETS_AND_SIGNALS = 3 };
    struct {
        uint64_t files, network, scopes;
    } attributes = {.files = file_rights};
    if (abi >= LANDLOCK_SCOPES)
        attributes.scopes = SCOPE_SOCKETS_AND_SIGNALS;
    return (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
}

static inline int landlock_create(unsigned abi)
{
    return landlock_create_with(abi, landlock_file_rights(abi));
}

/* Grants `rights` at and below `fd`. */
static inline int landlock_grant(int ruleset, int fd, uint64_t rights)
{
    enum { RULE_PATH_BENEATH = 1 };
    struct __attribute__((packed)) {
        uint64_t allowed;
        int32_t fd;
    } rule = {rights, fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0);
}

static inline int landlock_enforce(int ruleset)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
