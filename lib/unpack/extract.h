/* Writes the entries of a tar archive into an image's root. */
#pragma once

#include "common/base/error.h"

/*
 * Unpacks `file` over the tree at `root`, and applies its whiteouts. Links are followed as if that
 * tree were /, so nothing lands outside it. Everything belongs to the caller, and there are no
 * devices and no setuid bits. *bytes is the size of the files.
 */
int extract_archive(int file, int root, uint64_t *bytes, sbx_error **err);
