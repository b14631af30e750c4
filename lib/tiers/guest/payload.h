/* The payload: what a guest kernel starts first. */
#pragma once

#include "common/base/error.h"

/*
 * Returns a memory file with the guest server. With `modules`, the path of a cpio archive, it is an
 * initramfs that holds both.
 */
int payload_open(const char *modules, sbx_error **err);
