/* Tells the settings of a tool that sbx does not know from its login. */
#pragma once

#include "common/base/arena.h"

/*
 * Whether the real `path` is, or holds, a file that is named like a credential or has one in its
 * text. It errs toward yes, and passes over installed code.
 */
bool shows_signs_of_a_login(struct arena *arena, const char *path);
