/* A keeper, as the caller that started it sees it. */
#pragma once

#include "common/base/channel.h"
#include "common/base/error.h"

struct keeper_process {
    pid_t pid; /* 0 if there is none. */
    int pidfd; /* -1 where the kernel has none, as in gVisor of 2024. */
    struct channel channel;
};

/* Opens the keeper's executable. */
int keeper_open(sbx_error **err);
int keeper_spawn(int executable, struct keeper_process *keeper, sbx_error **err);
/* Tells the keeper to end its sandbox, and waits until the keeper has exited. */
void keeper_dismiss(struct keeper_process *keeper);

#define cleanup_keeper __attribute__((cleanup(keeper_dismiss)))
