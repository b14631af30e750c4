/* Landlock: the second wall of the native tier, and the only one of the landlock tier. */
#pragma once

#include "common/base/base.h"

struct ruleset {
    int fd; /* -1 where the ABI is too old: the other functions then do nothing. */
    uint64_t handled;
};

int ruleset_create(struct ruleset *ruleset, unsigned abi);
/* Only for signals and abstract sockets. Any rule for files would forbid every mount. */
int ruleset_create_without_files(struct ruleset *ruleset, unsigned abi);
/* Grants at and below `fd` what a mount with these MOUNT_ flags allows. */
int ruleset_grant(const struct ruleset *ruleset, int fd, unsigned mount_flags);
/* Lets the command open again, as /dev/stdout, a terminal or device that it was given. */
void ruleset_grant_stream(const struct ruleset *ruleset, int fd);
int ruleset_enforce(struct ruleset *ruleset);
