/* What --allow-host and --publish change in the plans of a monitor and its guest. */
#pragma once

#include "caller/plan/steps.h"

/* Fails, naming the option, for what a guest cannot carry. */
int guest_network_plan(struct planner *outer, struct plan *guest);
void guest_network_list_shortfalls(struct planner *planner);
