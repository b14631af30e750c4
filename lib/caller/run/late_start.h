/* A command of a session with layers. It is sent only once they show the host's latest saves. */
#pragma once

#include "caller/run/process.h"

/*
 * Leaves that, and the sending, to the process's worker. It copies the message, whose first
 * descriptor is the command's channel. A later failure becomes the command's result. Fails with
 * errno.
 */
int late_start(sbx_process *process, const struct outgoing *start);
