/* Reads the arguments of a stopped unlink, rmdir or rename. */
#pragma once

#include "keeper/stopped_paths.h"

/* A path that the call names. */
struct operand {
    struct stopped_path path; /* Without a slash at its end. */
    const char *name;         /* Its last step. */
    bool had_slash;
    int folder; /* The one that holds it, as the command sees it; or -1. */
};

struct removal_call {
    bool is_rename;
    unsigned flags; /* Of unlinkat or renameat2. */
    struct operand source, target;
};

bool is_removal_call(const char *name);
/* Returns false if a path cannot be read. Close the call in either case. */
bool removal_call_read(struct removal_call *call, const char *name,
                       const struct seccomp_notif *notice);
/* It fails with errno. */
int removal_call_open_folders(struct removal_call *call);
void removal_call_close(struct removal_call *call);

#define cleanup_removal_call __attribute__((cleanup(removal_call_close)))
