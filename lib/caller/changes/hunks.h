/* The bodies of a git patch. */
#pragma once

#include "caller/changes/printer.h"

/* Unified hunks, with three lines of context, that turn `before` into `after`. */
void hunks_text(struct printer *out, const struct buf *before, const struct buf *after);
/* A "literal" binary hunk that holds `contents`. */
void hunks_binary(struct printer *out, const struct buf *contents);
/* The SHA-1 by which git names a file with these contents. `git apply` checks it for binaries. */
void hunks_blob_name(struct buf *out, const struct buf *contents);
