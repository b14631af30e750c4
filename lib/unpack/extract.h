/* Writes the entries of a tar archive into an image's root. */
#pragma once

#include "common/base/error.h"

struct extracted {
    uint64_t bytes;     /* The size of the files that were written. */
    bool lacks_padding; /* Nothing could be read after a file's last byte. The caller must judge
                           that. */
};

/*
 * Unpacks `file` over the tree at `root`, and applies its whiteouts. Links are followed as if that
 * tree were /, so nothing lands outside it. Everything belongs to the caller, and there are no
 * devices and no setuid bits.
 */
int extract_archive(int file, int root, struct extracted *outcome, sbx_error **err);
