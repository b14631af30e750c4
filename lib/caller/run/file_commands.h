/* What a file command needs at its start. */
#pragma once

#include "caller/run/command.h"
#include "caller/run/sandbox_handle.h"
#include "common/wire/messages.h"

static inline bool is_file_command(const sbx_command *command)
{
    return command->file.action != FILE_NONE;
}

/* Completes a launch that has its working directory. `state` is the session's, or NULL. */
void file_command_prepare(struct arena *arena, const struct plan *plan, const sbx_command *command,
                          const struct shell_state *state, struct launch *launch);
/* A note if what the launch writes will be gone with its sandbox at once, or NULL. */
const char *file_command_note(struct arena *arena, const struct plan *plan,
                              const struct launch *launch);
