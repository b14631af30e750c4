/* Turns shell text into a command line. */
#pragma once

#include "caller/run/command.h"
#include "caller/run/sandbox_handle.h"
#include "common/wire/messages.h"

/* Memory files that the shell reaches by path, each at the descriptor SCRIPT_FIRST_FD + index. */
enum script_file { SCRIPT_TEXT, SCRIPT_PRELUDE, SCRIPT_NEW_STATE, SCRIPT_FILES };

enum { SCRIPT_FIRST_FD = 40 };

/* Sets SHELL for bash, which would otherwise look its user up at each start, and ask nscd first. */
void script_name_shell(struct arena *arena, const char *shell, struct launch *launch);
/*
 * Sets launch->argv, and stores the files that it makes in `files`, also when it fails. `state` is
 * the session's, or NULL in a fresh sandbox. With a state, it may add to launch->environment.
 */
int script_prepare(struct arena *arena, const struct sandbox *sandbox, const sbx_command *command,
                   const struct shell_state *state, struct launch *launch, int files[SCRIPT_FILES],
                   sbx_error **err);
