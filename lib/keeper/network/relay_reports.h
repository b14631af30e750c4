/* Checks the relay's reports, and puts them into words. Pure functions. */
#pragma once

#include "common/network/relay_protocol.h"
#include "common/wire/messages.h"

/* Whether every field that its type uses is in range, and every host is spelt like one. */
bool report_is_valid(const struct relay_report *report);
/* The violation points into `refusal` and `arena`. */
struct violation refusal_as_violation(struct arena *arena, const struct relay_refusal *refusal);
/* A note that says why the relay could not start. */
const char *failure_as_note(struct arena *arena, const struct relay_failure *failure);
/* A note that says what the operator's proxy answered, and what to do. */
const char *proxy_trouble_as_note(struct arena *arena, const struct relay_proxy_trouble *trouble);
