/* The payload: what a guest kernel starts first. Each function returns a memory file, or -1. */
#pragma once

#include "common/base/error.h"

/* The guest server as it is. */
int payload_open_program(sbx_error **err);
/* An initramfs with the cpio archive at `modules`, and the guest server as its /init. */
int payload_open_initramfs(const char *modules, sbx_error **err);
