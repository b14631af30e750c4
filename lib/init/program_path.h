/* Finds a command's program, as a shell would. */
#pragma once

#include "common/wire/messages.h"

/* The path to execute for the launch's first argument, or NULL with errno. */
const char *program_path(struct arena *arena, const struct launch *launch);
/* Whether another process holds a lease on the file, so that executing it would wait. */
bool program_is_leased(const char *path);
