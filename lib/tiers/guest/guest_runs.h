/* The keeper's rules for commands that a guest kernel runs. */
#pragma once

#include "keeper/tier_ops.h"

void guest_choose_run_rules(const struct plan *plan, struct run_rules *rules);
