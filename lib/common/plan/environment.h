/* Lists of NAME=VALUE. */
#pragma once

#include "common/base/arena.h"

/* Sets or replaces one NAME=VALUE. It searches the list; for many, use the next two. */
void environment_set(struct arena *arena, strings *environment, const char *assignment);
/* Appends a variable. A bare NAME takes the caller's value, if it has one. */
void environment_add(struct arena *arena, strings *environment, const char *assignment);
/* Leaves each name once, where it came first, with its last value. */
void environment_drop_repeats(struct arena *arena, strings *environment);
const char *environment_get(const strings *environment, const char *name);
/* Adds the lines of an env file in Docker's format. */
int environment_parse(struct arena *arena, strings *environment, const char *text, sbx_error **err);
/* What the operator passes in: each --env-file, then each --env. */
int environment_given(struct arena *arena, const strings *files, const strings *assignments,
                      strings *environment, sbx_error **err);
