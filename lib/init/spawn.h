/* Starts one command, as a child of init. */
#pragma once

#include "init/init.h"

struct child {
    pid_t pid;
    int listener, terminal; /* Or -1. */
    int status;             /* If it did not start: the exit status to report. */
};

/* Puts init itself under the filter, and returns the listener. On -1, each command loads its own.
 */
int spawn_share_filter(struct inside *inside);
/* Takes the launch's descriptors from `message`. */
int spawn_command(struct inside *inside, const struct launch *launch, struct message *message,
                  struct child *child, sbx_error **err);
