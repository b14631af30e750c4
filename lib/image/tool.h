/* Runs another program, and passes on what it says. */
#pragma once

#include "base/buf.h"

#include <sandbox/sandbox.h>

/* Returns its wait status, or -1 if it did not start. Its last line is kept in *last. */
int tool_run(const char *const *argv, sbx_progress *progress, void *context, struct buf *last);
