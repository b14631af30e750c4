/* Has an archive unpacked by sbx-unpack, so that no stranger's tar is parsed with our rights. */
#pragma once

#include "admin/images/manifest.h"

/*
 * Unpacks `archive` over the tree at `root`, as unpack/extract.h describes, and adds the size of
 * its files to *bytes. `layer` is what a manifest says about the archive, or NULL if it is no
 * layer. The process has ended when this returns, so the tree no longer changes.
 */
int unpacker_run(int archive, const struct image_layer *layer, int root, uint64_t *bytes,
                 sbx_error **err);
