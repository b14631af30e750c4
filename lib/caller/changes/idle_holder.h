/*
 * Lets a pool keep a changes folder mounted between its commands, and yet be in nobody's way.
 *
 * Such a holder reads the FIFO `idle` in the folder. Whoever else opens the folder writes a byte to
 * it, and waits until it has no reader any more. By then the holder has let go.
 */
#pragma once

/* Returns the FIFO, which becomes readable when the folder is wanted, or -1. It needs the lock. */
int idle_holder_begin(int folder);
/* Asks the holder of `fifo` to let go, from the same process. */
void idle_holder_wake(int fifo);

/* If the folder has such a holder, asks it to let go, and waits a moment for that. */
void idle_holder_dismiss(int folder);
