/* The sandbox's stub resolver. */
#pragma once

#include "relay/relay_state.h"

/* Answers the lookups that wait, up to a number that leaves time for other work. */
void resolver_answer(struct relay *relay);
/* Answers those for which a real name server has replied. */
void resolver_resume(struct relay *relay);
/* The name behind a made-up address, or NULL. */
const char *resolver_name(const struct relay *relay, const struct address *address);
