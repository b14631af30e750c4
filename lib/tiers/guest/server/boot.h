/* The guest server: the first process under a guest kernel. It is linked statically, and holds a
 * keeper.
 */
#pragma once

#include "tiers/guest/link.h"

/* Each readies the guest and returns the link, or -1. `kind` is "port" or "vsock". */
int boot_vm(const char *kind, sbx_error **err);
int boot_gvisor(sbx_error **err);
/* Takes the host's time and entropy, and completes the plan with the VM's own root. */
int boot_vm_finish(const struct link_hello *hello, struct arena *arena, struct plan *plan,
                   sbx_error **err);
