/* Has the layers of a changes folder mounted, in namespaces that no process is in. */
#pragma once

#include "caller/run/shared_overlay.h"

/* The run must have begun. On success it has started. */
int overlay_mount(struct mounted_run *run, const struct overlay_joiner *joiner, sbx_error **err);
/* Sends the mount, and the lock on its folder, to the joiner's keeper. */
int overlay_send(const struct mounted_run *run, const struct overlay_joiner *joiner,
                 sbx_error **err);
