/*
 * What a VM boots, cached under $XDG_CACHE_HOME/libsandbox/vm-1. It can always be built again.
 *
 *   vmlinux, modules.cpio   the kernel, and the modules that the guest server loads
 *   scratch.img             an empty, sparse file system, copied for each VM
 *   root.img, root-ID.img   the root from packages; one for each stored image
 *   jail/                   a mount point for Firecracker's jail
 */
#pragma once

#include "caller/images/store.h"

struct vm_files {
    const char *folder; /* NULL for a tier that is no VM. */
    const char *root, *modules;
};

/* `image` has no root for the default one. */
int vm_find(struct arena *arena, const struct image *image, const char *name,
            struct vm_files *files, sbx_error **err);
/* Says where the files for `image`, or for the default root, belong. They need not exist. */
int vm_name_files(struct arena *arena, const struct image *image, struct vm_files *files,
                  sbx_error **err);
