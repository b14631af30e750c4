/* The one table of options. Flags, file keys, sbx_policy_set and --help all come from it. */
#pragma once

#include "caller/policy/settings.h"

enum option_trait {
    OPTION_REPEATS = 1,
    OPTION_PATH = 2,     /* The value starts with a path of the host. */
    OPTION_NO_EFFECT = 4 /* Accepted for Docker's sake, and always in force. */
};

struct option;
typedef int option_parser(struct settings *settings, const struct option *option, const char *value,
                          sbx_error **err);

struct option {
    const char *name;
    char letter;
    const char *argument; /* NULL for a switch. */
    unsigned traits;
    option_parser *parse; /* NULL for --mount, which a policy stores as another option. */
    size_t field; /* Offset in struct settings, for the parsers that serve several options. */
    const char *help;
};

extern const struct option options[];
extern const size_t option_count;

/* By long name. The error suggests the nearest, spelt with `dashes` before it. */
const struct option *option_find(const char *name, const char *dashes, sbx_error **err);
const struct option *option_by_letter(char letter, sbx_error **err);
