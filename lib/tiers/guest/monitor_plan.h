/*
 * A tier with a kernel of its own takes two plans. The outer one is a native sandbox with the
 * policy's mounts, in which the monitor runs. The other goes to a keeper in the guest.
 */
#pragma once

#include "caller/plan/steps.h"

/* A guest is reached through one stream of bytes, which carries no terminal or descriptor. */
#define NEEDS_HOST_KERNEL "tty", "keep-fd", "network", "device", "learn", "ask", "writable-root"

/* What a monitor needs for itself, besides what its guest uses. */
#define MONITOR_MEMORY (192 * MIB)
enum { MONITOR_THREADS = 128 };

/* The host's paths that a command may write, or may have written in an earlier run. */
strings monitor_unsafe_places(const struct resolved_policy *resolved);
/* Finds a program that lies in none of those. The error says to install `package`. */
const char *monitor_find_program(const struct resolved_policy *resolved, const char *name,
                                 const char *package, sbx_error **err);

/* Starts the outer plan, which is the planner's, and the guest's. The outer has no limits yet. */
void monitor_plan_begin(struct planner *outer, const struct plan *inner, struct plan *guest);
/* Shows a file or folder of the host to the monitor, and returns its path there. */
const char *monitor_show(struct planner *outer, const char *source, const char *name);
/* Appends a NULL-terminated list to the monitor's command line. */
void monitor_add_arguments(struct planner *outer, const char *const *words);
/* Plans the guest's network, and puts the guest's plan into the outer one. */
int monitor_plan_end(struct planner *outer, struct plan *guest);
