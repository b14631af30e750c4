/* The relay's reports. Each waits for room in the pipe, and ends the relay if the keeper is gone.
 */
#pragma once

#include "relay/relay_state.h"

void tell_keeper(const struct relay_report *report);
/* For a refusal. Returns once the keeper has recorded it. */
void tell_and_wait(const struct relay_report *report);
void tell_question(uint64_t id, const struct target *target);
void tell_answer(uint64_t id, int code);
/* Returns once the keeper has recorded it. `other` and `address` may be NULL. */
void tell_refusal(enum refusal_kind kind, const struct target *target, const char *other,
                  const struct address *address);
void tell_proxy_trouble(enum proxy_trouble kind, const struct target *target, unsigned status);
void tell_traffic(const struct traffic *traffic);
/* Reports errno as the reason why `step` failed, and exits. */
_Noreturn void tell_failure(enum relay_step step);
