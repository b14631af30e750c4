/*
 * The small files of the host that an agent's wrapping of a script names. The sandbox cannot see
 * them, so the script is changed to use memory files in their place.
 *
 * A model writes most of the script, and may name such files too. So only files of these exact
 * kinds are read or made, and none is ever replaced.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/live/live_protocol.h"

struct agent_files {
    int fds[LIVE_FILES_MAX]; /* For the descriptors from LIVE_FIRST_FILE_FD. */
    size_t count;
    const char *directory_file; /* Where the agent expects the script's last directory, or NULL. */
};

/* Returns the script to run, or NULL. */
const char *agent_files_prepare(struct arena *arena, const char *script, struct agent_files *files,
                                sbx_error **err);
/* After the script: writes `directory_file`. */
int agent_files_finish(const struct agent_files *files, sbx_error **err);
