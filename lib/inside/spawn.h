/* Starts one command, as a child of init. */
#pragma once

#include "inside/inside.h"

struct child {
    pid_t pid;
    int listener, terminal; /* Or -1. */
    int status;             /* If it did not start: the exit status to report. */
};

/* Takes the launch's descriptors from `message`. */
int spawn_command(struct inside *inside, const struct launch *launch, struct message *message,
                  struct child *child, sbx_error **err);
