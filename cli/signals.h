/* The signals that a program passes on to the command that it waits for. */
#pragma once

/* Blocks them, so that they wait for catch_signals. */
void hold_signals(void);
/* Blocks them, and returns a signalfd for them. */
int catch_signals(void);
/* Passes the next one to `send`. After Ctrl-Z, this program stops too. */
void forward_signal(int signals, void (*send)(void *command, int signal), void *command);
/* The command has ended. If the reader of standard error is stuck, a signal must end the program.
 */
void prepare_for_last_words(void);
