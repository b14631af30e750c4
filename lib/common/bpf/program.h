/*
 * Compiled filters. A program returns each call's plain verdict, and USER_NOTIF for a call that is
 * allowed but watched. program_for_kernel turns it into what is really loaded.
 */
#pragma once

#include "common/base/arena.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

typedef VEC(struct sock_filter) program;

/* Added to an errno that the call would get outside too, so that it is no violation. */
#define ERRNO_AS_OUTSIDE 0x8000U

/* Appends `next`, so that a call which *chain allows goes on to be judged by it. */
void program_chain(struct arena *arena, program *chain, const program *next);
/* Appends `next`, so that a call which *chain does not allow is judged by that instead. */
void program_chain_otherwise(struct arena *arena, program *chain, const program *next);
/* The verdict on a call. A malformed program kills. */
uint32_t program_run(const program *filter, const struct seccomp_data *call);
/* With a listener, refusals go to it so that it can report them; without, nothing does. */
program program_for_kernel(struct arena *arena, const program *filter, bool listener);
