/* The kernel's descriptor-based mount calls. Failures return -1 and leave errno. */
#pragma once

#include "common/host/mount_calls.h"
#include "common/plan/plan.h"

/* The MOUNT_ATTR_ bits for a mount with these MOUNT_ flags. */
unsigned mount_attributes(unsigned flags);
/* A detached, private copy of the tree at `dir` and `path`, with `attributes` added throughout. */
int tree_clone(int dir, const char *path, bool recursive, unsigned attributes);
/* A copy of a tree in the sandbox. What is later mounted in it appears in the original's peers. */
int tree_clone_as_peer(int source, unsigned attributes);
/* The same for a path of the host that the plan resolved: a link swapped in since is an error. */
int tree_clone_exactly(const char *path, bool recursive, unsigned attributes);
int tree_restrict(int tree, bool recursive, unsigned attributes);
/* A detached new file system. `options` alternates keys and values; a flag's value is "". */
int tree_create(const char *type, const char *const *options, unsigned attributes);
/* A detached overlay over the tree `lower`. Its layers are made in the working directory. */
int tree_overlay_here(int lower, unsigned attributes);
int tree_attach(int tree, int dir, const char *name);
