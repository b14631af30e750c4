/*
 * Which processes belong to which command of a session.
 *
 * The mark is the hard RLIMIT_LOCKS, which Linux has not enforced since 2.4 (under gVisor, which
 * cannot set it, the equally idle RLIMIT_RSS). It is inherited, survives setsid and exec, and needs
 * no cgroup. It is no wall: a process can shed it, and is then like any other that a command leaves
 * in the background, still under the session's limits.
 */
#pragma once

#include "common/plan/plan.h"

/* Marks the calling process. Async-signal-safe. */
int scope_mark(uint32_t id);
/* The id in a process's mark: 0 if it has none, and UINT32_MAX if it has made up its own. */
uint32_t scope_of(pid_t pid);
/* Kills the caller's descendants that bear the mark; with an `id` of 0, all of them. */
void scope_kill(const struct plan *plan, uint32_t id);
