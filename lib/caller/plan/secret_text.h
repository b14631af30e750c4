/* Finds what looks like a secret in a file of settings. A bare token with no label is not found. */
#pragma once

#include "common/base/arena.h"

#include <regex.h>

struct secret_finder {
    regex_t secret, harmless;
    bool is_ready;
};

/* Each use of a finder that could not be opened finds a secret. */
void secret_finder_open(struct secret_finder *finder);
void secret_finder_close(struct secret_finder *finder);

#define cleanup_secret_finder __attribute__((cleanup(secret_finder_close)))

/* The text without the comments that hold a secret, or NULL if a line that is in force does. */
const char *text_without_secrets(const struct secret_finder *finder, struct arena *arena,
                                 const char *text);
bool text_has_private_key(const char *text);
