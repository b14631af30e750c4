/* What a file command does in place of running a program. */
#pragma once

#include "common/base/base.h"

/* A file command's arguments are this name, a verb and the path. */
#define FILE_JOB_NAME "sbx-file"
enum { FILE_JOB_PATH = 2, FILE_JOB_WORDS = 3 };

/* A file that is viewed or edited is held in the sandbox's memory. */
#define FILE_HELD_MAX (64 * MIB)
#define FILE_PICTURE_MAX (5 * MIB)

/* A write that succeeds says these on standard error, and they become notes. */
#define FILE_LOST_SET_ID                                                                           \
    "the file has lost its setuid or setgid bit, as after any write in a sandbox"
#define FILE_LOST_LINKS                                                                            \
    "the file's other hard links keep the old content, since cow writes to a copy"

enum file_action { FILE_NONE, FILE_READ, FILE_VIEW, FILE_WRITE, FILE_EDIT };

struct file_job {
    enum file_action action;
    bool has_umask; /* Otherwise it keeps the one that commands start with. */
    unsigned umask;
    uint64_t input_size;             /* An input that ends before this was cut short. */
    uint64_t old_size;               /* For an edit: the input is the old text, and then the new. */
    uint64_t first, count, size_max; /* For a view. */
};
