/* Says, in a line each, why a command failed and which option would let it work. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "common/wire/messages.h"

struct evidence {
    const struct resolved_policy *resolved;
    const struct plan *plan;
    const strings *argv;
    const char *workdir;
    uint64_t timeout;
    bool is_script;
    const char *live_name; /* If the command's sandbox or server lives on, and has a name. */
    bool is_served;        /* The name is a server's. */
};

/* Fills in result->message where sbx ended the command, and adds to result->notes. */
void hints_add(struct arena *arena, const struct evidence *evidence, struct result *result);
