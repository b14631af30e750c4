/* Which Landlock this kernel has. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

/* The ABI versions that bring what sbx uses. ABI 1 denies every rename across folders. */
enum {
    LANDLOCK_USABLE = 2,
    LANDLOCK_TRUNCATION = 3,
    LANDLOCK_SCOPES = 6,
    LANDLOCK_SOCKET_PATHS = 9
};

/* 0 if the kernel has no Landlock. */
static inline unsigned landlock_abi(void)
{
    enum { ASK_VERSION = 1 };
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
    return abi < 0 ? 0 : (unsigned)abi;
}
