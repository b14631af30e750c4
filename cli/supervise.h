/* Waits for a command as a shell's user expects: signals reach it, and its notes are printed. */
#pragma once

#include <sandbox/sandbox.h>

/* Returns its exit status. `live`, which may be NULL, is served meanwhile. */
int supervise(const char *program, sbx_process *process, sbx_live *live);
