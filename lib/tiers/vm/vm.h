/* What the three sides of the VM tiers agree on: the caller's, the keeper's and the guest's. */
#pragma once

#include "common/plan/plan.h"

/* The guest server's argument. Each names its link, and the folder of modules that the link needs.
 */
#define VM_LINK_SERIAL "port"
#define VM_LINK_VSOCK "vsock"
enum { VM_VSOCK_PORT = 5000 };

/* The places in a monitor's `details`. QEMU has only the first two. */
enum vm_detail {
    VM_FOLDER,      /* That of vm_files.h. */
    VM_ROOT_DISK,   /* The file of the read-only drive. */
    VM_JAIL,        /* The mount point for the jail's tmpfs. */
    VM_JAIL_ROOT,   /* The folder in it that the jailer makes Firecracker's root. */
    VM_JAIL_CONFIG, /* The text of Firecracker's configuration. */
};

static inline const char *vm_detail(const struct plan *plan, enum vm_detail which)
{
    return plan->monitor.details.items[which];
}
