/*
 * The socket by which a live sandbox is reached, and the test of who is at its other end.
 *
 * Its address is abstract: it lies in no folder, so no mount can show it, and it goes with its
 * process however that ends. It belongs to the caller's network namespace, which most sandboxes do
 * not share. For those that do, and for other users, each end checks the other.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

enum { LIVE_NAME_MAX = 64 };

bool live_name_is_valid(const char *name);
/* The same as an error. */
int live_name_check(const char *name, sbx_error **err);
/* A non-blocking listener. It fails with EADDRINUSE if the name is taken. */
int live_listen(const char *name);
/* The next connection of a trusted process, or -1. Others are closed unread. */
int live_accept(int listener);
/* The code is ESRCH if no sandbox has this name. `pid`, unless it is NULL, gets its process. */
int live_connect(const char *name, pid_t *pid, sbx_error **err);
/* The names of the user's sockets, in order. */
int live_names(struct arena *arena, strings *names, sbx_error **err);
