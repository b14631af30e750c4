/* The bodies of a git patch. A failure to write is not returned: the printer keeps it. */
#pragma once

#include "caller/changes/printer.h"
#include "common/git/libgit.h"

/* Prints unified hunks, with three lines of context, that turn `before` into `after`. */
int hunks_text(struct printer *out, struct libgit *git, const struct buf *before,
               const struct buf *after, sbx_error **err);
/* Prints a "literal" binary hunk that holds `contents`. */
int hunks_binary(struct printer *out, const struct buf *contents, sbx_error **err);
