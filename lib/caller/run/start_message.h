/* The message that asks a keeper to start a command, while it is being put together. */
#pragma once

#include "caller/run/process.h"
#include "caller/run/script.h"

struct start_message {
    struct arena arena;
    struct launch launch;
    VEC(int) fds; /* The command's channel, then one for each of launch.fds. */

    /* What is open only to be sent, and is closed with the message; or -1. */
    int channel;
    int streams[3];
    int script_files[SCRIPT_FILES];
};

#define START_MESSAGE_EMPTY                                                                        \
    {                                                                                              \
        .channel = -1, .streams = {-1, -1, -1}, .script_files = { -1, -1, -1 }                     \
    }

void start_message_free(struct start_message *message);

#define cleanup_start_message __attribute__((cleanup(start_message_free)))

/* Fails if --keep-fd asks for a number at which one of the script's files must be. */
int start_message_check_numbers(const struct start_message *message,
                                const struct settings *settings, sbx_error **err);
/* Makes the command's channel and streams, and gives the caller's ends to `process`. */
int start_message_add_fds(struct start_message *message, sbx_process *process,
                          const sbx_command *command);
/* Only the three standard streams, for a command that goes to another program's sandbox. */
int start_message_add_streams(struct start_message *message, sbx_process *process,
                              const sbx_command *command);
