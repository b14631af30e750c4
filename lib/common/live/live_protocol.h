/*
 * What a program and a live sandbox say to each other. A connection carries one request.
 *
 * The answer is LIVE_DONE with a text, or MSG_FAILED. After LIVE_RUN, the connection is like a
 * command's channel to its keeper: MSG_SIGNAL and MSG_CANCEL go one way, and MSG_RESULT the other.
 */
#pragma once

#include "common/wire/messages.h"

/* The two ends may be of different releases. Count this up when a request or a result changes. */
enum { LIVE_PROTOCOL = 2 };

enum live_message {
    LIVE_DESCRIBE = 1000, /* The text is a JSON object. */
    LIVE_RUN,             /* With the three streams, and then any memory files. */
    LIVE_STOP,            /* LIVE_DONE comes at once, and the connection ends with the sandbox. */
    LIVE_ALLOW,           /* The words are names of options, each followed by its value. */
    LIVE_DENY,            /* The word is a host. */
    LIVE_DONE
};

/* A command finds its memory files at these descriptors. Guests take them too, if they hold text.
 */
enum { LIVE_FIRST_FILE_FD = 40, LIVE_FILES_MAX = 3 };

/* What sbx-sh adds to LIVE_RUN. The request's `workdir` is then a folder of the host. */
struct live_shell {
    bool is_shell;
    bool follows_cd; /* Its caller starts each script where the last one ended. */
    unsigned umask;
    const char *policy_file; /* The sandbox must have been started from it. Or NULL. */
};

struct live_request {
    uint32_t protocol;
    strings words;
    const char *script, *shell; /* For LIVE_RUN, in place of the words. */
    const char *workdir;
    strings variables;
    uint64_t timeout;
    bool terminal;          /* Like the caller's own. */
    bool has_wide_terminal; /* By sbx_command_set_terminal. */
    bool saves;             /* For LIVE_ALLOW: also write to the policy file. */
    struct live_shell caller;
};

/* The body of the MSG_READY that comes before a command's result. */
struct live_confinement {
    uint32_t tier, enforcement;
};

codec_function live_request_codec;

/* Sends a request of this protocol. `fds` may be NULL. */
int live_request_send(struct channel *channel, enum live_message type, struct live_request request,
                      const int *fds, size_t fd_count);
