/*
 * Mounting with mount(2) alone, for gVisor, which lacks mount_setattr. A mount is restricted just
 * after it is attached; no command runs in between. Failures return -1 and leave errno.
 */
#pragma once

#include "common/base/base.h"

/* Each mounts on `name` in `dir`, and returns the top of the new mount. `attributes` are
 * MOUNT_ATTR_ bits. */
int old_bind(int source, unsigned attributes, int dir, const char *name);
int old_create(const char *type, const char *options, unsigned attributes, int dir,
               const char *name);
int old_restrict(int tree, bool recursive, unsigned attributes);
