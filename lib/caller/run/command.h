/* What to run, and with which streams. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"
#include "common/wire/file_job.h"

#include <sandbox/sandbox.h>

/* In place of a descriptor: /dev/null, or whatever follows from the other settings. */
enum { STREAM_NULL = -1, STREAM_UNSET = -2 };

/* For a command that another program has sent to a live sandbox. */
struct attachment {
    bool is_attached;
    bool terminal;
    bool is_for_shell; /* As in a launch. */
    unsigned umask;
    const int *files; /* Memory files, for the descriptors from LIVE_FIRST_FILE_FD. */
    size_t file_count;
};

struct sbx_command {
    struct arena arena;
    strings argv;
    strings environment;        /* As they were set, so a name may stand more than once. */
    const char *script, *shell; /* Instead of `argv`. */
    struct file_job file;       /* For a file command, whose `argv` has the path. */
    const char *workdir;
    const char *client;
    bool has_terminal;
    sbx_outputs *outputs; /* It holds a reference, or is NULL. */
    uint64_t timeout;
    struct attachment attachment;
    int streams[3];
    struct buf input;
    bool has_input, more_input;
    bool captures, follows_violations;
    size_t capture_limit;
    unsigned capture_flags;
};

/* Whether a shell can use the first `length` bytes of `name` as a variable's name. */
bool command_is_variable_name(const char *name, size_t length);
/* `base`, then the command's variables. A name that repeats keeps its place, with the last value.
 */
strings command_variables(struct arena *arena, const sbx_command *command, const strings *base);
