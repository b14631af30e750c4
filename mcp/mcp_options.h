/* sbx-mcp's own options. The rest are the policy's. */
#pragma once

#include "common.h"

struct mcp_options {
    const char *shell;
    uint64_t max_timeout, max_output, session_idle;
    uint64_t max_concurrent; /* 0: as many as fit in memory. */
    uint64_t max_sessions, memory_budget, spares;
    uint64_t timeout; /* The policy's own. */

    const char *http, *token_file, *tls_certificate, *tls_key;
    const char *hosts, *origins; /* Lists with commas. */
    uint64_t max_queue, drain_delay, drain_timeout;
};

extern const struct mcp_options options_default;
extern const char options_usage[];

/* Returns 1 if the word at *index was one of them, 0 if not, or -1 after saying what is wrong. */
int options_take(struct mcp_options *options, char **argv, int *index);
/* Why they do not go together, or NULL. */
const char *options_conflict(const struct mcp_options *options, bool wrapping);
