/*
 * Ctrl-Z under a private terminal, for the caller.
 *
 * The caller's terminal is raw, so the key stops only the command. The keeper then gives the
 * terminal back, and the caller's job stops as it would have at the key.
 */
#pragma once

#include <stdbool.h>

struct suspension {
    int terminal; /* The caller's, while the keeper has let go of it; else -1. */
    int timer;    /* Ticks while the job runs in the background; else -1. */
};

#define SUSPENSION_NONE                                                                            \
    {                                                                                              \
        .terminal = -1, .timer = -1                                                                \
    }

/* Takes `terminal`, and stops the caller's job. It returns when the job is continued. */
void suspension_begin(struct suspension *suspension, int terminal, int events);
/* True, once, when the job is in the foreground again and the keeper may have the terminal. */
bool suspension_step(struct suspension *suspension, int events);
void suspension_close(struct suspension *suspension, int events);
