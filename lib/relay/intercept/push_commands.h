/* The start of a git push, which names the refs that it changes. Pure functions. */
#pragma once

#include "common/network/request_rules.h"

/*
 * Judges the lines up to the first flush. REQUEST_NEEDS_REFS means that they have not all come.
 * *checked says how far earlier calls have got, and starts at 0. *ref is the one that was refused.
 */
enum request_verdict push_judge(const request_rules *rules, const struct request_facts *request,
                                const struct buf *body, size_t *checked, struct buf *ref);
