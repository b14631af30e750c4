/* What to do where AppArmor lets only programs with a profile use user namespaces. */
#pragma once

#include "common/base/arena.h"

/* Has a line of shell that loads a profile for `program`, an absolute path, unless that is NULL. */
const char *apparmor_advice(struct arena *arena, const char *program);
