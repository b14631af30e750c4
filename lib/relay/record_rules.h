/* Decides what becomes of a question for SRV or TXT records. Pure functions. */
#pragma once

#include "common/network/host_rules.h"
#include "relay/dns.h"

/* The host that a question is about: its name, without the "_service._protocol." of SRV. */
const char *question_host(const struct dns_question *question);
/* Whether a real name server may see the question, because a command chose no part of it. */
bool question_may_leave(const host_rules *rules, const struct dns_question *question);
