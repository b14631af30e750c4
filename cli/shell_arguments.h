/* Turns sbx-sh's arguments into the command line of the bash inside. */
#pragma once

#include "agent_files.h"
#include "common/live/live_socket.h"

/* Sets the request's words and terminal. `files` gets those of the agent that the script names. */
int shell_arguments_take(struct arena *arena, char **argv, struct live_request *request,
                         struct agent_files *files, sbx_error **err);
