/* One line of the audit log. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "caller/report/report.h"

/* A command as the audit log names it. */
struct audited {
    strings argv;
    strings variables;   /* The call's own, as NAME=VALUE. */
    const char *workdir; /* Where it started, or NULL. */
    uint64_t input_size; /* The bytes that the call gave it as input. */
};

/* Returns NULL if memory ran out: a line is never partly redacted. */
json_object *audit_as_json(const struct resolved_policy *resolved, json_object *policy,
                           const struct audited *command, const sbx_report *report);
