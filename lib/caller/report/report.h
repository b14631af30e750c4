/* How a command ended. */
#pragma once

#include "caller/plan/tier.h"
#include "common/base/json.h"
#include "common/wire/messages.h"

struct sbx_report {
    struct arena arena;
    struct result result;
    const struct tier *tier;
    enum enforcement enforcement;
};

json_object *report_as_json(const sbx_report *report);
json_object *violations_as_json(const violation_list *violations, const struct tier *tier);
/* The option that would allow it, as a sentence. */
const char *violation_remedy(struct arena *arena, const struct violation *violation,
                             const struct tier *tier);
/* The value of --allow-host that would allow it, or NULL if none may be proposed. */
const char *violation_host_to_allow(struct arena *arena, const struct violation *violation);
bool port_may_be_suggested(uint16_t port);
#define NEEDS_WORKSPACE "the current folder is not in the sandbox (show it with --workspace .)"
#define NEEDS_NESTING "a program that brings a sandbox of its own needs --security-opt nesting"
bool violation_needs_nesting(const struct violation *violation);
/* Whether it is one of the other calls that --security-opt nesting allows. */
bool violation_follows_nesting(const struct violation *violation);
/* "connect to 198.51.100.7:80" and the like. */
const char *violation_describe(struct arena *arena, const struct violation *violation);
