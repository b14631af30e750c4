/* Turns shell text into a command line, and carries a session's state from script to script. */
#pragma once

#include "caller/run/command.h"
#include "caller/run/pool.h"
#include "common/wire/messages.h"

/* Memory files that the shell reaches by path. Each is -1 or is passed at its number. */
enum script_file { SCRIPT_TEXT, SCRIPT_PRELUDE, SCRIPT_NEW_STATE, SCRIPT_FILES };

enum { SCRIPT_FIRST_FD = 40 };

/* Sets launch->argv, and in a session also the environment and the directory. */
int script_prepare(struct arena *arena, struct sandbox *sandbox, const sbx_command *command,
                   struct launch *launch, int files[SCRIPT_FILES], sbx_error **err);
/* Keeps the state that a script wrote to `file`. If it did not write all of it, a note says so. */
void script_keep_state(struct sandbox *sandbox, int file, struct arena *arena,
                       struct result *result);
