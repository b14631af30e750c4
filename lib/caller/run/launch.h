/* Sends a command to the keeper of its sandbox. */
#pragma once

#include "caller/run/command.h"
#include "caller/run/process.h"

/* If this fails, the command does not run. */
int launch_command(sbx_process *process, const sbx_command *command, sbx_error **err);
