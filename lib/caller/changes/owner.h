/* Reaches the user's own files whatever their modes, without changing a mode. */
#pragma once

/* Returns a negative number, with errno, on failure. After EACCES it must be safe to repeat. */
typedef int owner_action(void *context);

/*
 * Calls `action` in a child that shares the caller's memory and descriptors, and has these further
 * clone flags. Returns its result and its errno. The calling thread sleeps meanwhile.
 */
int in_child(owner_action *action, void *context, int flags);
/* Calls `action`, and again with an owner's override if a mode stood in its way. */
int as_owner(owner_action *action, void *context);
