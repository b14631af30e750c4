/* One line of the audit log. */
#pragma once

#include "caller/plan/resolved_policy.h"
#include "caller/report/report.h"

/* A command as the audit log names it. */
struct audited {
    strings argv;
    strings variables;   /* The call's own, as NAME=VALUE. */
    const char *client;  /* For whom it ran, or NULL. */
    const char *workdir; /* Where it started, or NULL. */
    bool skips_report;   /* It was attached to a named run, whose command alone gets --report. */
    uint64_t input_size; /* The bytes that the call gave it as input. */
};

/* The line for a grant. `granted` stays the caller's. `by` says how the person gave it. */
json_object *audit_grant_as_json(const char *name, json_object *granted, const char *by);
/* Returns NULL if memory ran out: a line is never partly redacted. */
json_object *audit_as_json(const struct resolved_policy *resolved, json_object *policy,
                           const struct audited *command, const sbx_report *report);
