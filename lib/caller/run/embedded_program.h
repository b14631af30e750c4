/*
 * Starts a program that is embedded in the library, from a sealed memory file.
 *
 * A static caller, an uninstalled build and a copied program therefore all find the version that
 * matches them, and no command can overwrite it through /proc/self/exe. The new process has none of
 * the caller's memory, environment or descriptors, and the caller may have threads.
 */
#pragma once

#include "common/base/error.h"

struct embedded_program {
    const char *name; /* Its argv[0]. */
    const char *role; /* What messages call it. */
    const char *code;
    size_t size;
    const char *size_advice; /* What to do if ulimit -f forbids a file of that size. */
};

/* Returns the sealed file, from which any number of processes can start. */
int embedded_open(const struct embedded_program *embedded, sbx_error **err);
/*
 * Starts a process in a session of its own, with `channel` at KEEPER_CHANNEL_FD, /dev/null as its
 * streams, and every signal blocked. *pidfd is -1 where the kernel has none. Unless *pid is 0,
 * there is a child to wait for, even after a failure.
 */
int embedded_spawn(const struct embedded_program *embedded, int executable, int channel, pid_t *pid,
                   int *pidfd, sbx_error **err);
