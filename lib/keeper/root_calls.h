/* Calls that package managers make in a writable root, and that the filter refuses. */
#pragma once

#include "keeper/stopped_paths.h"

/* Whether an open file lies in the writable root of the stopped process, and in no mount over it.
 */
bool is_in_writable_root(const struct plan *plan, const struct stopped_path *path, int file);
/* Returns whether it has made the call, or found that it changes nothing, and has answered it. */
bool root_call_serve(const struct plan *plan, int listener, const char *name,
                     const struct seccomp_notif *notice);
