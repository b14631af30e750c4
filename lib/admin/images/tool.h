/* Runs another program, and passes on what it says. */
#pragma once

#include "common/base/buf.h"

#include <sandbox/sandbox.h>

/*
 * Runs the absolute argv[0] with `search` as its PATH. Returns its wait status, or -1 if it did not
 * start. Its last line is kept in *last, as it is.
 */
int tool_run(const char *const *argv, const char *search, sbx_progress *progress, void *context,
             struct buf *last);
