/*
 * What the plans for QEMU and Firecracker share. Both boot the same guest: a kernel, the guest
 * server, a read-only root, a scratch drive, and no network device.
 */
#pragma once

#include "tiers/guest/monitor_plan.h"
#include "tiers/vm/vm.h"
#include "tiers/vm/vm_files.h"

/* A VM's kernel needs 80 MiB, so a limit of 176m gives a VM of 256 MiB. */
#define VM_DEFAULT_MEMORY "176m"

#define VM_KERNEL_OPTIONS                                                                          \
    "console=ttyS0 quiet loglevel=3 panic=-1 pci=off swiotlb=noforce cryptomgr.notests"
#define VM_LACKS NEEDS_HOST_KERNEL, "rootfs", "toolchain"

/* The `tier_files` of a VM tier. */
struct vm_programs {
    const char *monitor;
    const char *jailer; /* Only Firecracker has one. */
    struct vm_files files;
};

/* Makes the tier's files with the monitor alone in them, or returns NULL. */
struct vm_programs *vm_resolve_monitor(struct resolved_policy *resolved, const char *name,
                                       const char *package, sbx_error **err);
/* Adds what the VM boots. */
int vm_resolve_files(struct resolved_policy *resolved, sbx_error **err);
int vm_open_payload(const struct resolved_policy *resolved, sbx_error **err);

/* As monitor_plan_begin. The monitor gets `extra_memory` on top of what any VM needs. */
int vm_plan_begin(struct planner *outer, const struct plan *inner, uint64_t extra_memory,
                  struct plan *guest);
/* The size of a VM for these limits. */
uint64_t vm_memory_mib(const struct limits *limits);
uint64_t vm_cpus(const struct limits *limits);
