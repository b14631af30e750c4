/* Sums of allowed connections by destination, for the audit log. */
#pragma once

#include "common/wire/messages.h"

/* Stands for every destination after the first 256. */
#define TRAFFIC_OTHER_HOSTS "*"

/* Adds `counts` to the entry of its destination. */
void traffic_add(struct arena *arena, traffic_list *list, const struct traffic *counts);
