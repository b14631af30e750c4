/* sbx-mcp's own options. The rest are the policy's. */
#pragma once

#include "common.h"

enum caches_life { CACHES_KEPT, CACHES_FRESH };
enum results_form { RESULTS_STRUCTURED, RESULTS_TEXT };

/* Durations are in microseconds. options_usage says what each option does. */
struct mcp_options {
    const char *shell;
    uint64_t max_timeout;
    uint64_t max_output;
    uint64_t keep_output;
    uint64_t caches; /* An enum caches_life. */
    uint64_t session_idle;
    uint64_t max_concurrent; /* 0 means as many as fit in memory. */
    uint64_t max_sessions;
    uint64_t memory_budget;
    uint64_t results; /* An enum results_form. */
    uint64_t spares;  /* --pool */
    uint64_t timeout; /* The policy's --timeout, or 0. */

    const char *http;
    const char *token_file;
    const char *tls_certificate, *tls_key;
    const char *hosts, *origins; /* Lists with commas. */
    uint64_t max_queue;
    uint64_t drain_delay, drain_timeout;
};

extern const struct mcp_options options_default;
extern const char options_usage[];

/* Returns 1 if it has taken the word at *index, 0 if not, or -1 after saying what is wrong. */
int options_take(struct mcp_options *options, char **argv, int *index);
/* Why the options do not go together, or NULL. */
const char *options_conflict(const struct mcp_options *options, bool wrapping);
