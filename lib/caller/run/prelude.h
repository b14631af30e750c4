/* The shell text that runs before a session's script, to restore and later save its state. */
#pragma once

#include "caller/run/command.h"
#include "caller/run/sandbox_handle.h"

/* The variables with which the shell starts in `workdir`, apart from the command's own. */
strings prelude_environment(struct arena *arena, const struct plan *plan,
                            const struct shell_state *state, const char *workdir);
/*
 * Appends the prelude. It defines `__sbx_end STATUS`, which the shell must call after the script:
 * that writes the new state to the descriptor `state_fd`, and sets `$__sbx_status`.
 */
void prelude_write(struct arena *arena, const struct plan *plan, const struct shell_state *state,
                   const sbx_command *command, int state_fd, struct buf *prelude);
