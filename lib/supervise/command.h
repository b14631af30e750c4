/* What to run, and with which streams. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

#include <sandbox/sandbox.h>

enum { STREAM_NULL = -1, STREAM_UNSET = -2 };

struct sbx_command {
    struct arena arena;
    strings argv, environment;
    const char *script, *shell; /* Instead of `argv`. */
    const char *workdir;
    uint64_t timeout;
    int streams[3];
    struct buf input;
    bool has_input, more_input;
    bool captures, follows_violations;
    size_t capture_limit;
    unsigned capture_flags;
};
