/*
 * Carries a session's directory, umask, variables and functions from one script to the next.
 *
 * Each script gets a new shell, which at its end writes its state to a memory file:
 *
 *     DIRECTORY, a newline, "/./here" or "/./gone", a newline
 *     the value of $!, then "=" and that of HOME if it is set, and a line that ends these
 *     "umask NNNN", the output of `export -p`, and a line that ends the exports
 *     from bash, the output of `declare -p`, its directory stack and its functions; then "#end"
 *
 * No working directory has a "." in its path, so the mark cannot be a part of one. A command can
 * write anything to the file, so the state is used only inside the sandbox: init enters the
 * directory or refuses the command, and the next shell reads the variables.
 */
#pragma once

#include "caller/run/sandbox_handle.h"

/* The line that ends the exports. A script is not likely to have it as a line of a value. */
#define SHELL_STATE_EXPORTS_END "#sbx: the end of the exports"
#define SHELL_STATE_HOME_END "#sbx: the end of HOME"
/* The line before "#end" if the script has called `exit` in a function. */
#define SHELL_STATE_IN_FUNCTION "#sbx: in a function"
/* All that a shell writes if it ends before the script begins. */
#define SHELL_STATE_UNRESTORED "unrestored"

/* Makes the file to which a shell writes its state. It cannot grow. */
int shell_state_open(void);
/* The session's state, in `arena`. Another script may replace the session's own at any time. */
struct shell_state shell_state_copy(struct arena *arena, struct sandbox *sandbox);
/* Returns whether the state has one. */
bool shell_state_umask(const struct shell_state *state, unsigned *mask);
/* A note if the script may wait for what an earlier one started, which it cannot; or NULL. */
const char *shell_state_note(struct sandbox *sandbox, const char *script);
/* Keeps the state that a script wrote to `file`. If it did not write all of it, a note says so. */
void shell_state_keep(struct sandbox *sandbox, int file, struct arena *arena,
                      struct result *result);
