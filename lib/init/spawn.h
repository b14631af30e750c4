/* Starts one command, as a child of init. */
#pragma once

#include "init/init.h"

struct child {
    pid_t pid;
    int listener; /* Of the filter that it loaded, or -1. */
    int terminal; /* The master side of its terminal, or -1. */
    int status;   /* If it did not start: the exit status to report. */
};

#define NO_CHILD ((struct child){.listener = -1, .terminal = -1, .status = SBX_STATUS_FAILED})

static inline void child_close(struct child *child)
{
    fd_close(&child->listener);
    fd_close(&child->terminal);
}

#define cleanup_child __attribute__((cleanup(child_close)))

/* Puts init itself under the filter, and returns the listener, or -1. */
int spawn_share_filter(struct inside *inside);
/* Takes the launch's descriptors from `message`. *child is to be closed even after a failure. */
int spawn_command(struct inside *inside, const struct launch *launch, struct message *message,
                  struct child *child, sbx_error **err);
