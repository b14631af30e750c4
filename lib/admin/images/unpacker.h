/* Has an archive unpacked by sbx-unpack, so that no stranger's tar is parsed with our rights. */
#pragma once

#include "common/base/error.h"

/*
 * Unpacks `archive` over the tree at `root`, as unpack/extract.h describes, and adds the size of
 * its files to *bytes. Unless `digest` is NULL, it must be the SHA-256 of the archive with its
 * compression undone. The process has ended when this returns, so the tree no longer changes.
 */
int unpacker_run(int archive, const char *digest, int root, uint64_t *bytes, sbx_error **err);
